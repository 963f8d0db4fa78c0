/* The same from C, for one fixed sentence:  cc embed.c $(pkg-config --cflags --libs rushlight) */
#include <rushlight/c_api.h>
#include <stdio.h>

int main(int count, char** arguments) {
  int64_t ids[] = {101, 7592, 2088, 102};
  const int64_t sizes[] = {1, 4};
  const rushlight_tensor input = {RUSHLIGHT_INT64, 2, sizes, ids, sizeof(ids)};
  rushlight_program* program = NULL;
  rushlight_outputs* outputs = NULL;

  rushlight_status status = rushlight_load(count > 1 ? arguments[1] : "minilm.rush", "cpu", &program);
  if (status == RUSHLIGHT_OK) status = rushlight_run(program, &input, 1, &outputs);
  if (status == RUSHLIGHT_OK) {
    const rushlight_tensor* embedding = rushlight_output(outputs, 0);
    const float* values = embedding->data;
    for (int64_t index = 0; index < embedding->sizes[1]; ++index) printf("%.9g ", values[index]);
    printf("\n");
  } else {
    fprintf(stderr, "embed: %s\n", rushlight_last_error());
  }
  rushlight_free_outputs(outputs);
  rushlight_free_program(program);
  return status;
}
