#ifndef TF_ENTROPY_LITE_C_STEPWISE_H_
#define TF_ENTROPY_LITE_C_STEPWISE_H_

#include "kernels/stepwise/stepwise.h"

struct te_step_encoder {
  tf_entropy::StepEncoder coder;
};

struct te_step_decoder {
  tf_entropy::StepDecoder coder;
};

#endif  // TF_ENTROPY_LITE_C_STEPWISE_H_
