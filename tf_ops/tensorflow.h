// The TensorFlow headers that op files use. make precompiles this file.

#ifndef TF_ENTROPY_TF_OPS_TENSORFLOW_H_
#define TF_ENTROPY_TF_OPS_TENSORFLOW_H_

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/register_types.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"
#include "tensorflow/core/platform/threadpool.h"

#endif  // TF_ENTROPY_TF_OPS_TENSORFLOW_H_
