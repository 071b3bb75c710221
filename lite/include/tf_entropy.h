/* tf-entropy without TensorFlow: tensors to checked bytes and back. Each call codes one item, into
 * exactly the bytes that the TensorFlow ops give for it.
 *
 *   te_context* context = te_context_new(1);
 *   te_tensor values = {numbers, TE_FLOAT32, 2, shape, NULL};
 *   te_output stream = TE_OUTPUT_MALLOC;
 *   if (te_encode(context, &values, NULL, &stream) != TE_OK) puts(te_context_message(context));
 *   free(stream.data);
 *   te_context_free(context);
 *
 * Ownership. The caller owns every object and buffer. A call keeps no pointer to its arguments,
 * unless it says so. Each `_free` function accepts NULL.
 *
 * Errors. A call that fails returns a status other than TE_OK, and leaves a message in its context.
 * It makes no object, and what it wrote to an output means nothing. No call throws or aborts, even
 * when memory runs out, and any bytes are safe to decode.
 *
 * Threads. A context serves one call at a time, and so does a step coder. Other objects never
 * change, and calls on different contexts may share them.
 *
 * Options. A struct of zeros, or NULL in its place, asks for the defaults. */

#ifndef TF_ENTROPY_H_
#define TF_ENTROPY_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#ifndef TE_API /* The library's own build defines it to export these functions. */
#define TE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Contexts and errors ---- */

typedef enum te_status {
  TE_OK = 0,
  TE_INVALID_ARGUMENT = 1,
  TE_DATA_LOSS = 2, /* The bytes are damaged, or were written with another model or base. */
  TE_OUT_OF_MEMORY = 3,
  TE_OUTPUT_TOO_SMALL = 4, /* The output's `size` says how much room the result needs. */
  TE_INTERRUPTED = 5       /* See te_context_set_interrupt. */
} te_status;

/* Holds the threads that calls work on, and the last error. */
typedef struct te_context te_context;

#define TE_MAX_THREADS 1024

/* Calls will use up to `threads` threads, the caller's included; their number never changes a
 * result. The others start when first needed, and again in the child of a fork. The context keeps
 * up to two buffers of 8 MB between calls. Returns NULL if memory runs out, or unless `threads` is
 * from 1 to TE_MAX_THREADS. */
TE_API te_context* te_context_new(int threads);
TE_API void te_context_free(te_context* context);

/* Calls on the context will ask `should_stop(user)` between chunks, from any of its threads and
 * maybe from several at once. If it says true, the call fails with TE_INTERRUPTED. NULL ends the
 * asking. */
TE_API void te_context_set_interrupt(te_context* context, bool (*should_stop)(void* user),
                                     void* user);

/* Why the last call failed, or "" if it did not. Valid until the next call on the context. */
TE_API const char* te_context_message(const te_context* context);

/* The release of this header, and that of the library. A later one may add fields to the end of a
 * struct, so compile against the header of the library that you load. The project's other
 * packages take their version from here. */
#define TE_VERSION "0.3.0"
TE_API const char* te_version(void);

/* ---- Inputs and outputs ---- */

typedef int32_t te_type;
enum {
  TE_STORED_TYPE = 0, /* Only in options: the type that was encoded. */
  TE_INT8 = 1,
  TE_UINT8 = 2,
  TE_INT16 = 3,
  TE_UINT16 = 4,
  TE_INT32 = 5,
  TE_UINT32 = 6,
  TE_INT64 = 7,
  TE_UINT64 = 8,
  TE_BOOL = 9, /* One byte. */
  TE_FLOAT8_E4M3FN = 10,
  TE_FLOAT8_E5M2 = 11,
  TE_FLOAT16 = 12,
  TE_BFLOAT16 = 13,
  TE_FLOAT32 = 14,
  TE_FLOAT64 = 15
};

#define TE_MAX_RANK 254

typedef struct te_bytes {
  const void* data;
  size_t size;
} te_bytes;

/* Values that a call reads. Element (i, j, ...) is data[i * strides[0] + j * strides[1] + ...]. */
typedef struct te_tensor {
  const void* data; /* Aligned to the size of an element. */
  te_type type;
  int rank;               /* 0 for a scalar. */
  const int64_t* shape;   /* `rank` sizes. */
  const int64_t* strides; /* `rank` steps in elements, of any sign; NULL for row-major order. */
} te_tensor;

/* Where a call puts its result: a row-major tensor. Bytes come as a TE_UINT8 vector. */
typedef struct te_output {
  /* If not NULL, called once the result's size and shape are known and have passed every limit,
   * maybe on another of the context's threads. It returns `size` bytes, which become `data`, or
   * NULL for TE_OUT_OF_MEMORY. They are the caller's to free, even if the call then fails. */
  void* (*allocate)(const struct te_output* output);
  void* user; /* For `allocate`. */

  /* Without `allocate`, the caller's own room: `capacity` bytes, aligned to an element, that
   * overlap no input. */
  void* data;
  size_t capacity;

  /* Set by the call. */
  size_t size; /* In bytes. */
  te_type type;
  int rank;
  int64_t shape[TE_MAX_RANK];
} te_output;

static inline void* te_output_malloc(const te_output* output) {
  return malloc(output->size > 0 ? output->size : 1);
}

/* Initializers: for a result that the caller will free(), and for one in the caller's buffer. */
#define TE_OUTPUT_MALLOC {te_output_malloc, NULL, NULL, 0, 0, TE_STORED_TYPE, 0, {0}}
#define TE_OUTPUT_BUFFER(data, capacity) {NULL, NULL, data, capacity, 0, TE_STORED_TYPE, 0, {0}}

/* ---- Streams ---- */

/* A numbered list of probability tables, prepared for coding. See "Tables" below. */
typedef struct te_tables te_tables;

/* A shape that an option gives. NULL `sizes` leaves it open; for a scalar, any other pointer. */
typedef struct te_shape {
  int rank;
  const int64_t* sizes;
} te_shape;

typedef struct te_encode_options {
  /* The values must then be integers that fit int32. If NULL, they may have any type, and the
   * stream finds their structure, and carries its own tables. */
  const te_tables* tables;
  /* Integers that broadcast to the values: the number of each one's table. Needed unless there is
   * one table. */
  const te_tensor* indexes;
  /* The tiles that are coded apart, and so the least that a slice decodes. -1 is a whole axis. By
   * default only large tensors are cut. */
  te_shape chunk_shape;
  /* For floats: if not NULL, each finite value comes back within this distance, not exactly. */
  const double* tolerance;
  /* Write no header and no checksum, for items of a few bytes. Needs `tables`. */
  bool bare;
  /* An earlier version of the values, in their shape and type. The stream holds what changed, and
   * decodes only with that base. Not with `tables`. */
  const te_tensor* base;
} te_encode_options;

/* Writes `values` as one stream. */
TE_API te_status te_encode(te_context* context, const te_tensor* values,
                           const te_encode_options* options, te_output* stream);

#define TE_DEFAULT_MAX_ELEMENTS ((int64_t)1 << 30)

typedef struct te_decode_options {
  const te_tables* tables;  /* Those of the encoder. */
  const te_tensor* indexes; /* Those of the encoder. */
  /* Of the result. Integers go to any integer type that holds them. A bare stream stores no type,
   * and gives TE_INT32 by default. */
  te_type type;
  /* What the stream's shape must be, with -1 for any size. A bare stream needs all of it. */
  te_shape shape;
  /* A call that would decode more values is refused before anything is allocated. NULL stands for
   * TE_DEFAULT_MAX_ELEMENTS. */
  const int64_t* max_elements;
  bool bare;             /* As for the encoder. Any bytes then decode to some values. */
  const te_tensor* base; /* That of the encoder. Another is TE_DATA_LOSS. */
} te_decode_options;

/* Verifies a stream of any version, and returns its values. */
TE_API te_status te_decode(te_context* context, te_bytes stream, const te_decode_options* options,
                           te_output* values);

/* As te_decode, but writes the elements of `out`, which has the result's shape and type, and any
 * strides that keep them apart. They may be exactly those of the base, or overlap no input. */
TE_API te_status te_decode_into(te_context* context, te_bytes stream,
                                const te_decode_options* options, const te_tensor* out);

typedef struct te_info {
  te_type type; /* That was encoded. */
  int version;  /* Of the format. */
  int rank;
  /* A checksum of the header and all values, which a whole decode verifies. It is 0 for a stream of
   * version 1 that has several chunks. */
  uint32_t digest;
  int64_t chunks; /* How many there are. */
  int64_t shape[TE_MAX_RANK];
  int64_t chunk_shape[TE_MAX_RANK];
} te_info;

/* Reads and verifies the header of a stream. Decodes nothing. */
TE_API te_status te_stream_info(te_context* context, te_bytes stream, te_info* info);

/* Says where the chunks lie in a stream, in row-major order: `places` is TE_INT64 of shape
 * [chunks, 2], with the offset and the size of each. Of several chunks, this and te_stream_info
 * read none, and a slice only those that it touches, so the others need not be loaded. */
TE_API te_status te_stream_chunks(te_context* context, te_bytes stream, te_output* places);

/* Joins `count` strings into one, under a checksum that also covers `tag`: a model's name or hash,
 * which is not stored and may be empty. */
TE_API te_status te_pack(te_context* context, const te_bytes* strings, size_t count, te_bytes tag,
                         te_output* packed);

/* Verifies `packed` and `tag`, and says where the strings lie in it: `places` is TE_INT64 of shape
 * [count, 2], with the offset and the size of each. */
TE_API te_status te_unpack(te_context* context, te_bytes packed, te_bytes tag, te_output* places);

/* ---- Random access ---- */

/* A stream whose parts are decoded and verified on demand. */
typedef struct te_compressed te_compressed;

/* Verifies the header. The stream's bytes and the elements of `indexes` and `base` must outlive the
 * object; the tables need not. `max_elements` bounds each access. A bare stream has no parts. */
TE_API te_status te_compressed_open(te_context* context, te_bytes stream,
                                    const te_decode_options* options, te_compressed** compressed);
TE_API void te_compressed_free(te_compressed* compressed);

/* Takes start, start + step, ... along one axis, short of stop, as a Python slice does: negative
 * places count from the end, and those outside are clipped. So {0, INT64_MAX, 1} is a whole axis,
 * and {-1, INT64_MIN, -1} reverses it. */
typedef struct te_range {
  int64_t start, stop, step;
} te_range;

/* Returns a slice, with the stream's rank. The axes past the first `count` are taken whole. */
TE_API te_status te_compressed_slice(te_context* context, const te_compressed* compressed,
                                     const te_range* ranges, int count, te_output* values);

/* Picks along the first axis. `rows` holds integers from 0, in any shape. A chunk is decoded once,
 * however many of the rows lie in it. */
TE_API te_status te_compressed_gather(te_context* context, const te_compressed* compressed,
                                      const te_tensor* rows, te_output* values);

/* Writes a new stream in which a slice holds `values`, recoding only the chunks that it touches.
 * `values` broadcasts to the slice, and has the type that reading gives. */
TE_API te_status te_compressed_set(te_context* context, const te_compressed* compressed,
                                   const te_range* ranges, int count, const te_tensor* values,
                                   te_output* stream);

/* ---- Tables ---- */

/* Each has a mean of zero and is rounded to integers. */
typedef int32_t te_distribution;
enum {
  TE_GAUSSIAN = 0, /* The scale is the standard deviation. */
  TE_LAPLACE = 1,  /* The density is exp(-abs(x) / scale) / (2 * scale). */
  TE_LOGISTIC = 2  /* The cumulative distribution is sigmoid(x / scale). */
};

/* One table for each of `count` scales. Any int32 can be coded with any table, here and below; one
 * that the table does not cover costs more. */
TE_API te_status te_tables_from_scales(te_context* context, te_distribution distribution,
                                       const float* scales, size_t count, te_tables** tables);

/* One table for each of `rows` rows of probabilities or counts, which need not sum to one. The rows
 * follow each other in `pmf`. Row i has lengths[i] entries, and the first stands for the value
 * offsets[i], or for 0 if `offsets` is NULL. */
TE_API te_status te_tables_from_pmf(te_context* context, const double* pmf, const int64_t* lengths,
                                    const int32_t* offsets, size_t rows, te_tables** tables);

/* The tables that suit the integers `values`: one if `indexes` is NULL, or else one for each index
 * from 0 to the largest. */
TE_API te_status te_tables_from_data(te_context* context, const te_tensor* values,
                                     const te_tensor* indexes, te_tables** tables);

/* Reads the stored form, which is the same on every machine and in every adapter. */
TE_API te_status te_tables_parse(te_context* context, te_bytes data, te_tables** tables);

/* The stored form, valid until the tables are freed. */
TE_API te_bytes te_tables_data(const te_tables* tables);

TE_API void te_tables_free(te_tables* tables);

/* ---- Conditional models ---- */

/* Codes real values, each with a scale and a location of its own, as the conditional layers do. */
typedef struct te_conditional te_conditional;

/* Scales will be clamped to a range, which must lie within 1e-3 to 1e6. The layers' default is 0.11
 * to 256. */
TE_API te_status te_conditional_new(te_context* context, te_distribution distribution,
                                    double least_scale, double greatest_scale,
                                    te_conditional** model);

/* A model with tables of your own, as a learned bottleneck has. In its conditions, `scale` holds
 * integers, the number of each value's table, and `loc` must be given and sets the type. */
TE_API te_status te_conditional_from_tables(te_context* context, const te_tables* tables,
                                            te_conditional** model);

TE_API void te_conditional_free(te_conditional* model);

/* These broadcast with `y`. The type of `scale`, TE_FLOAT32 or TE_FLOAT64, is also that of
 * `y`, `loc`, `step` and the arithmetic. */
typedef struct te_conditions {
  const te_tensor* scale; /* In units of `y`. */
  const te_tensor* loc;   /* NULL for 0. */
  const te_tensor* step;  /* The width of a bin; NULL for 1. */
  const te_tensor* where; /* TE_BOOL: the values to code; NULL for all. The others decode as 0. */
  bool bare;              /* As for te_encode. */
} te_conditions;

/* Codes round((y - loc) / step), ties to even. */
TE_API te_status te_conditional_compress(te_context* context, const te_conditional* model,
                                         const te_tensor* y, const te_conditions* conditions,
                                         te_output* stream);

/* Returns round((y - loc) / step) * step + loc, given the encoder's conditions. Unless the stream
 * is bare, they may have drifted as a float32 network's do on another machine: each scale by a
 * relative 1e-5, and `loc` by 0.01 steps. Scales further off give the encoder's integers or
 * TE_DATA_LOSS, and so does a `loc` or `step` that is wrong. `shape` and `max_elements` are as in
 * te_decode_options. */
TE_API te_status te_conditional_decompress(te_context* context, const te_conditional* model,
                                           te_bytes stream, const te_conditions* conditions,
                                           te_shape shape, const int64_t* max_elements,
                                           te_output* y_hat);

/* ---- Mixtures ---- */

/* Codes real values, each with a mixture of its own, as the mixture layers do. */
typedef struct te_mixture te_mixture;

/* `distribution` is TE_GAUSSIAN or TE_LOGISTIC, and scales are clamped as for te_conditional_new.
 * `value_range` is NULL, or the least and the greatest value, which then take the tails' mass; a
 * value outside it is an error. `type` is TE_FLOAT32 or TE_FLOAT64: that of `y`, `step` and the
 * results. */
TE_API te_status te_mixture_new(te_context* context, te_distribution distribution,
                                double least_scale, double greatest_scale,
                                const double* value_range, te_type type, te_mixture** model);
TE_API void te_mixture_free(te_mixture* model);

/* The decoder's must equal the encoder's bit for bit, or the result is TE_DATA_LOSS. */
typedef struct te_components {
  /* TE_FLOAT32, with a last axis of components, before which they broadcast with `y`. Weights are
   * divided by their sum. */
  const te_tensor *scale, *loc, *weights;
  const te_tensor *step, *where; /* As in te_conditions. */
} te_components;

/* Codes round(y / step), ties to even. */
TE_API te_status te_mixture_compress(te_context* context, const te_mixture* model,
                                     const te_tensor* y, const te_components* components,
                                     te_output* stream);

/* Returns round(y / step) * step. `shape` and `max_elements` are as in te_decode_options. */
TE_API te_status te_mixture_decompress(te_context* context, const te_mixture* model,
                                       te_bytes stream, const te_components* components,
                                       te_shape shape, const int64_t* max_elements,
                                       te_output* y_hat);

/* ---- Stepwise coding, for models whose next step depends on what was decoded ---- */

/* In both coders, `pmf` is TE_FLOAT32 or TE_FLOAT64, with a row of probabilities on its last axis
 * for each symbol. A step that fails changes nothing. */
typedef struct te_step_encoder te_step_encoder;
typedef struct te_step_decoder te_step_decoder;

TE_API te_status te_step_encoder_new(te_context* context, te_step_encoder** encoder);
TE_API void te_step_encoder_free(te_step_encoder* encoder);

/* Appends `symbols`, TE_INT32 or TE_INT64, in row-major order. `pmf` has one axis more. */
TE_API te_status te_step_encoder_put(te_context* context, te_step_encoder* encoder,
                                     const te_tensor* symbols, const te_tensor* pmf);

/* Writes the stream of all that was put so far. More may be put afterwards. */
TE_API te_status te_step_encoder_finish(te_context* context, const te_step_encoder* encoder,
                                        te_output* stream);

/* Verifies and copies the stream. */
TE_API te_status te_step_decoder_new(te_context* context, te_bytes stream,
                                     te_step_decoder** decoder);
TE_API void te_step_decoder_free(te_step_decoder* decoder);

/* Reads a TE_INT32 symbol for each row of `pmf`, which must equal the encoder's bit for bit.
 * Others are an error by the call that takes the last symbol. */
TE_API te_status te_step_decoder_get(te_context* context, te_step_decoder* decoder,
                                     const te_tensor* pmf, te_output* symbols);

/* How many symbols and values of passes are left. */
TE_API int64_t te_step_decoder_remaining(const te_step_decoder* decoder);

/* Fails if any are left, which no check has then covered. */
TE_API te_status te_step_decoder_finish(te_context* context, const te_step_decoder* decoder);

/* These code a pass of a model, of any size. Passes of any models and symbols mix in one stream,
 * and where a pass ends costs no bytes. Each call returns the values that decompressing would. A
 * pass cannot be bare. Its `shape` is needed only where the parameters do not give it. Parameters
 * that do not decode are an error by the call that takes the last value. */
TE_API te_status te_conditional_put(te_context* context, const te_conditional* model,
                                    te_step_encoder* encoder, const te_tensor* y,
                                    const te_conditions* conditions, te_output* y_hat);
TE_API te_status te_conditional_get(te_context* context, const te_conditional* model,
                                    te_step_decoder* decoder, const te_conditions* conditions,
                                    te_shape shape, te_output* y_hat);
TE_API te_status te_mixture_put(te_context* context, const te_mixture* model,
                                te_step_encoder* encoder, const te_tensor* y,
                                const te_components* components, te_output* y_hat);
TE_API te_status te_mixture_get(te_context* context, const te_mixture* model,
                                te_step_decoder* decoder, const te_components* components,
                                te_shape shape, te_output* y_hat);

/* ---- The PMF quantizer ---- */

typedef struct te_quantize_options {
  /* Take the rows as weights of any scale, and give each the counts with the total 2^precision that
   * have the shortest expected code. */
  bool normalize;
  bool keep_zeros; /* Give an exact zero a count of 0, not 1. */
} te_quantize_options;

/* Quantizes the rows on the last axis of `pmf` (floats of 16 bits or more) to counts out of
 * 2^precision, for a precision from 1 to 24. Returns their running sums as TE_INT32: each row is
 * one longer, and starts at 0. */
TE_API te_status te_pmf_to_quantized_cdf(te_context* context, const te_tensor* pmf, int precision,
                                         const te_quantize_options* options, te_output* cdf);

#ifdef __cplusplus
}
#endif

#endif /* TF_ENTROPY_H_ */
