/* Compresses a matrix of floats, reads one row of it without decoding the rest, and shows what
 * damage does. */

#include <stdio.h>
#include <string.h>

#include "tf_entropy.h"

enum { ROWS = 256, COLUMNS = 512 };

static void check(te_context* context, te_status status) {
  if (status == TE_OK) return;
  fprintf(stderr, "%s\n", te_context_message(context));
  exit(1);
}

int main(void) {
  static float matrix[ROWS][COLUMNS], row[COLUMNS];
  for (int i = 0; i < ROWS; ++i) {
    for (int j = 0; j < COLUMNS; ++j) matrix[i][j] = (float)(i * j % 29) / 8;
  }
  te_context* context = te_context_new(2);

  /* Chunks of 16 rows are the least that a slice decodes. */
  const int64_t shape[] = {ROWS, COLUMNS}, chunk_shape[] = {16, COLUMNS};
  const te_tensor values = {matrix, TE_FLOAT32, 2, shape, NULL};
  const te_encode_options options = {.chunk_shape = {2, chunk_shape}};
  te_output encoded = TE_OUTPUT_MALLOC;
  check(context, te_encode(context, &values, &options, &encoded));
  const te_bytes stream = {encoded.data, encoded.size};
  printf("%d bytes became %d\n", (int)sizeof(matrix), (int)stream.size);

  te_compressed* compressed;
  const te_range row_100 = {100, 101, 1};
  te_output into_row = TE_OUTPUT_BUFFER(row, sizeof(row));
  check(context, te_compressed_open(context, stream, NULL, &compressed));
  check(context, te_compressed_slice(context, compressed, &row_100, 1, &into_row));
  te_compressed_free(compressed);
  const bool same = memcmp(row, matrix[100], sizeof(row)) == 0;
  printf("row 100 came back %s\n", same ? "bit for bit" : "changed");

  ((unsigned char*)encoded.data)[encoded.size / 2] ^= 1;
  te_output into_matrix = TE_OUTPUT_BUFFER(matrix, sizeof(matrix));
  const te_status status = te_decode(context, stream, NULL, &into_matrix);
  printf("with one bit flipped: %s\n", te_context_message(context));

  free(encoded.data);
  te_context_free(context);
  return same && status == TE_DATA_LOSS ? 0 : 1;
}
