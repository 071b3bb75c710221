// Elementary functions from basic IEEE operations in a fixed order. Unlike libm's, their results
// are the same on every machine. Stored tables depend on every bit of them: never change one.

#ifndef TF_ENTROPY_KERNELS_BASE_IEEE_MATH_H_
#define TF_ENTROPY_KERNELS_BASE_IEEE_MATH_H_

namespace tf_entropy::ieee {

// Relative error below 1e-14; 0 below -708, infinity above 709.
double Exp(double x);

// Relative error below 1e-14, for a positive, finite x.
double Log(double x);

// log(1 + x) for x > -1, accurate near 0 too.
double Log1p(double x);

// The standard normal distribution's mass above x. Relative error below 1e-12.
double NormalTail(double x);

}  // namespace tf_entropy::ieee

#endif  // TF_ENTROPY_KERNELS_BASE_IEEE_MATH_H_
