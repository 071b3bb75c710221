/* Usage: vectors_test FOLDER
 *
 * Checks the library against each line of the folder's manifest. It frees only the library's own
 * objects, since it ends in a moment. */

#include <stdio.h>
#include <string.h>

#include "tf_entropy.h"

enum { MAX_FIELDS = 16, MAX_TEXT = 4096, MAX_STRINGS = 64 };

static const char* const TYPES[] = {
    "",        "int8",    "uint8", "int16",         "uint16",      "int32",   "uint32",
    "int64",   "uint64",  "bool",  "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16",
    "float32", "float64", NULL};
static const char* const DISTRIBUTIONS[] = {"gaussian", "laplace", "logistic", NULL};

static const char* folder;
static te_context* context;
static int line_number;
static char* fields[MAX_FIELDS]; /* Of that line: its kind, then each key=value. */
static int field_count;

static void expect(bool holds, const char* what) {
  if (holds) return;
  printf("line %d of the manifest: %s: %s\n", line_number, what, te_context_message(context));
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition)
#define EXPECT_OK(call) expect((call) == TE_OK, #call)

static int place_in(const char* const* names, const char* name) {
  int place = 0;
  while (names[place] != NULL && strcmp(names[place], name) != 0) ++place;
  expect(names[place] != NULL, name);
  return place;
}

/* A copy of a field's value, or NULL. */
static char* text(const char* key) {
  const size_t length = strlen(key);
  for (int i = 1; i < field_count; ++i) {
    if (strncmp(fields[i], key, length) != 0 || fields[i][length] != '=') continue;
    return strcpy(malloc(strlen(fields[i])), fields[i] + length + 1);
  }
  return NULL;
}

static te_bytes read_file(const char* name) {
  char path[MAX_TEXT];
  snprintf(path, sizeof(path), "%s/%s", folder, name);
  FILE* const file = fopen(path, "rb");
  expect(file != NULL, path);
  fseek(file, 0, SEEK_END);
  const size_t size = ftell(file);
  char* const data = calloc(size + 1, 1);
  rewind(file);
  EXPECT(fread(data, 1, size, file) == size);
  fclose(file);
  return (te_bytes){data, size};
}

static te_shape parse_shape(char* sizes) {
  if (sizes == NULL) return (te_shape){0, NULL};
  int64_t* const shape = calloc(TE_MAX_RANK, sizeof(int64_t));
  int rank = 0;
  for (; *sizes != '\0'; sizes += *sizes == ',') shape[rank++] = strtoll(sizes, &sizes, 10);
  return (te_shape){rank, shape};
}

static const te_tensor* tensor(const char* key) {
  char* const name = text(key);
  if (name == NULL) return NULL;
  char *const type = strchr(name, ':') + 1, *const sizes = strchr(type, ':') + 1;
  type[-1] = sizes[-1] = '\0';
  const te_shape shape = parse_shape(sizes);
  te_tensor* const made = malloc(sizeof(te_tensor));
  *made = (te_tensor){read_file(name).data, place_in(TYPES, type), shape.rank, shape.sizes, NULL};
  return made;
}

static size_t count_of(const te_tensor* values) {
  size_t count = 1;
  for (int axis = 0; axis < values->rank; ++axis) count *= values->shape[axis];
  return count;
}

static te_bytes data(void) { return read_file(text("data")); }

static bool same_bytes(const void* made, size_t size, te_bytes expected) {
  return size == expected.size && memcmp(made, expected.data, size) == 0;
}

static bool same_tensor(const te_output* made, const te_tensor* expected) {
  return made->type == expected->type && made->rank == expected->rank &&
         memcmp(made->shape, expected->shape, made->rank * sizeof(int64_t)) == 0 &&
         memcmp(made->data, expected->data, made->size) == 0;
}

static te_tables* given_tables(void) {
  te_tables* tables = NULL;
  if (text("tables")) EXPECT_OK(te_tables_parse(context, read_file(text("tables")), &tables));
  return tables;
}

static void check_stream(void) {
  te_tables* const tables = given_tables();
  const te_tensor* const values = tensor("values");
  const bool bare = text("bare") != NULL;
  te_decode_options decoding = {
      .tables = tables, .indexes = tensor("indexes"), .bare = bare, .base = tensor("base")};
  if (bare) decoding.shape = (te_shape){values->rank, values->shape}, decoding.type = values->type;
  te_output made = TE_OUTPUT_MALLOC;
  EXPECT_OK(te_decode(context, data(), &decoding, &made));
  EXPECT(same_tensor(&made, values));
  if (!bare) {
    te_compressed* compressed;
    EXPECT_OK(te_compressed_open(context, data(), &decoding, &compressed));
    EXPECT_OK(te_compressed_slice(context, compressed, NULL, 0, &made));
    EXPECT(same_tensor(&made, values));
    te_compressed_free(compressed);
  }
  if (text("input")) {
    const double tolerance = text("tolerance") ? atof(text("tolerance")) : 0;
    const te_encode_options encoding = {tables,
                                        tensor("indexes"),
                                        parse_shape(text("chunk_shape")),
                                        text("tolerance") ? &tolerance : NULL,
                                        bare,
                                        tensor("base")};
    EXPECT_OK(te_encode(context, tensor("input"), &encoding, &made));
    EXPECT(same_bytes(made.data, made.size, data()));
  }
  te_tables_free(tables);
}

static te_bytes tag(void) { return (te_bytes){text("tag"), text("tag") ? strlen(text("tag")) : 0}; }

static void expect_data_loss(te_status status) {
  char* const message = text("message");
  for (char* gap; (gap = strchr(message, '_')) != NULL;) *gap = ' ';
  EXPECT(status == TE_DATA_LOSS);
  EXPECT(strstr(te_context_message(context), message) != NULL);
}

static void check_damaged(void) {
  te_tables* const tables = given_tables();
  const te_decode_options options = {
      .tables = tables, .indexes = tensor("indexes"), .base = tensor("base")};
  te_output made = TE_OUTPUT_MALLOC;
  expect_data_loss(te_decode(context, data(), &options, &made));
  te_tables_free(tables);
}

static void check_damaged_pack(void) {
  te_output made = TE_OUTPUT_MALLOC;
  expect_data_loss(te_unpack(context, data(), tag(), &made));
}

static void check_tables(void) {
  const te_tensor *const scales = tensor("scales"), *const pmf = tensor("pmf");
  te_tables* tables;
  if (scales != NULL) {
    const te_distribution kind = place_in(DISTRIBUTIONS, text("distribution"));
    EXPECT_OK(te_tables_from_scales(context, kind, scales->data, count_of(scales), &tables));
  } else if (pmf != NULL) {
    int64_t* const lengths = calloc(pmf->shape[0], sizeof(int64_t));
    for (int row = 0; row < pmf->shape[0]; ++row) lengths[row] = pmf->shape[1];
    EXPECT_OK(te_tables_from_pmf(context, pmf->data, lengths, tensor("offsets")->data,
                                 pmf->shape[0], &tables));
  } else {
    EXPECT_OK(te_tables_from_data(context, tensor("values"), tensor("indexes"), &tables));
  }
  EXPECT(same_bytes(te_tables_data(tables).data, te_tables_data(tables).size, data()));
  te_tables_free(tables);
}

/* Checks the stream of an encoder that has taken one step, and opens it. */
static te_step_decoder* decoder_after(te_step_encoder* encoder) {
  te_step_decoder* decoder;
  te_output made = TE_OUTPUT_MALLOC;
  EXPECT_OK(te_step_encoder_finish(context, encoder, &made));
  EXPECT(same_bytes(made.data, made.size, data()));
  te_step_encoder_free(encoder);
  EXPECT_OK(te_step_decoder_new(context, data(), &decoder));
  return decoder;
}

/* For the functions whose names start with `kind`. */
#define CHECK_MODEL(kind, model, parameters)                                                \
  do {                                                                                      \
    const te_tensor* const y_hat = tensor("y_hat");                                         \
    const te_shape shape = {y_hat->rank, y_hat->shape};                                     \
    te_output made = TE_OUTPUT_MALLOC;                                                      \
    if (text("passes")) {                                                                   \
      te_step_encoder* encoder;                                                             \
      EXPECT_OK(te_step_encoder_new(context, &encoder));                                    \
      EXPECT_OK(kind##_put(context, model, encoder, tensor("y"), parameters, &made));       \
      te_step_decoder* const decoder = decoder_after(encoder);                              \
      EXPECT_OK(kind##_get(context, model, decoder, parameters, shape, &made));             \
      te_step_decoder_free(decoder);                                                        \
    } else {                                                                                \
      if (text("y")) {                                                                      \
        EXPECT_OK(kind##_compress(context, model, tensor("y"), parameters, &made));         \
        EXPECT(same_bytes(made.data, made.size, data()));                                   \
      }                                                                                     \
      EXPECT_OK(kind##_decompress(context, model, data(), parameters, shape, NULL, &made)); \
    }                                                                                       \
    EXPECT(same_tensor(&made, y_hat));                                                      \
    kind##_free(model);                                                                     \
  } while (0)

static void check_conditional(void) {
  double least, greatest;
  EXPECT(sscanf(text("scale_range"), "%lf,%lf", &least, &greatest) == 2);
  te_conditional* model;
  const te_distribution kind = place_in(DISTRIBUTIONS, text("distribution"));
  EXPECT_OK(te_conditional_new(context, kind, least, greatest, &model));
  const te_conditions conditions = {tensor("scale"), tensor("loc"), tensor("step"), tensor("where"),
                                    text("bare") != NULL};
  CHECK_MODEL(te_conditional, model, &conditions);
}

static void check_mixture(void) {
  double ends[2];
  const char* const range = text("value_range");
  EXPECT(range == NULL || sscanf(range, "%lf,%lf", &ends[0], &ends[1]) == 2);
  te_mixture* model;
  const te_distribution kind = place_in(DISTRIBUTIONS, text("distribution"));
  EXPECT_OK(te_mixture_new(context, kind, 0.11, 256, range ? ends : NULL, TE_FLOAT32, &model));
  const te_components components = {tensor("scale"), tensor("loc"), tensor("weights"),
                                    tensor("step"), tensor("where")};
  CHECK_MODEL(te_mixture, model, &components);
}

static void check_pack(void) {
  te_bytes strings[MAX_STRINGS];
  size_t count = 0;
  for (char* name = strtok(text("strings"), ","); name != NULL; name = strtok(NULL, ",")) {
    EXPECT(count < MAX_STRINGS);
    strings[count++] = read_file(name);
  }
  const te_bytes packed = data();
  te_output made = TE_OUTPUT_MALLOC;
  EXPECT_OK(te_pack(context, strings, count, tag(), &made));
  EXPECT(same_bytes(made.data, made.size, packed));
  EXPECT_OK(te_unpack(context, packed, tag(), &made));
  EXPECT(made.shape[0] == (int64_t)count);
  const int64_t* const places = made.data;
  for (size_t i = 0; i < count; ++i) {
    EXPECT(same_bytes((const char*)packed.data + places[2 * i], places[2 * i + 1], strings[i]));
  }
}

static void check_stepwise(void) {
  te_step_encoder* encoder;
  te_output made = TE_OUTPUT_MALLOC;
  EXPECT_OK(te_step_encoder_new(context, &encoder));
  EXPECT_OK(te_step_encoder_put(context, encoder, tensor("symbols"), tensor("pmf")));
  te_step_decoder* const decoder = decoder_after(encoder);
  EXPECT(te_step_decoder_remaining(decoder) == (int64_t)count_of(tensor("symbols")));
  EXPECT_OK(te_step_decoder_get(context, decoder, tensor("pmf"), &made));
  EXPECT(same_tensor(&made, tensor("symbols")));
  EXPECT_OK(te_step_decoder_finish(context, decoder));
  te_step_decoder_free(decoder);
}

static void check_cdf(void) {
  const te_quantize_options options = {text("normalize") != NULL, text("keep_zeros") != NULL};
  te_output made = TE_OUTPUT_MALLOC;
  EXPECT_OK(
      te_pmf_to_quantized_cdf(context, tensor("pmf"), atoi(text("precision")), &options, &made));
  EXPECT(same_tensor(&made, tensor("cdf")));
}

int main(int argc, char** argv) {
  /* The last is a format of the TensorFlow ops alone. */
  const char* const kinds[] = {"stream",  "damaged",  "tables", "conditional",
                               "pack",    "stepwise", "cdf",    "damaged_pack",
                               "mixture", "range",    NULL};
  void (*const checks[])(void) = {
      check_stream,   check_damaged, check_tables,       check_conditional, check_pack,
      check_stepwise, check_cdf,     check_damaged_pack, check_mixture,     NULL};
  context = te_context_new(3);
  EXPECT(argc == 2);
  folder = argv[1];
  int checked = 0;
  for (const char* rest = read_file("manifest.txt").data; *rest != '\0'; rest += *rest == '\n') {
    char line[MAX_TEXT];
    const int length = strcspn(rest, "\n");
    snprintf(line, sizeof(line), "%.*s", length, rest);
    rest += length;
    ++line_number;
    field_count = 0;
    for (char* field = strtok(line, " \r"); field != NULL && field_count < MAX_FIELDS;
         field = strtok(NULL, " \r")) {
      fields[field_count++] = field;
    }
    if (field_count == 0 || line[0] == '#') continue;
    void (*const check)(void) = checks[place_in(kinds, fields[0])];
    if (check != NULL) check(), ++checked;
  }
  te_context_free(context);
  printf("%d vectors passed\n", checked);
  return checked == 0;
}
