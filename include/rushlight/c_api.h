/* Loads and runs what `rushlight.export` saved, from C or any language that calls C.
 *
 * Later releases add to this interface, but never change it. Every function may be called from several
 * threads at once, also on one program. None throws or aborts. */
#ifndef RUSHLIGHT_C_API_H
#define RUSHLIGHT_C_API_H

#include <stddef.h>
#include <stdint.h>

#include "rushlight/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t rushlight_status;
enum {
  RUSHLIGHT_OK = 0,
  RUSHLIGHT_BAD_FILE = 1,  /* It is missing, damaged, too large or newer than this library. */
  RUSHLIGHT_BAD_INPUT = 2, /* An argument makes no sense, or an input breaks a guard. */
  RUSHLIGHT_OUT_OF_MEMORY = 3,
  RUSHLIGHT_FAILED = 4 /* Anything else, such as an index out of range or a missing device. */
};

typedef int32_t rushlight_dtype;
enum {
  RUSHLIGHT_BOOL = 0, /* One byte, 0 or 1. */
  RUSHLIGHT_UINT8 = 1,
  RUSHLIGHT_INT8 = 2,
  RUSHLIGHT_INT16 = 3,
  RUSHLIGHT_INT32 = 4,
  RUSHLIGHT_INT64 = 5,
  RUSHLIGHT_FLOAT16 = 6,
  RUSHLIGHT_BFLOAT16 = 7,
  RUSHLIGHT_FLOAT32 = 8,
  RUSHLIGHT_FLOAT64 = 9
};

/* A dense, row-major tensor in the host's memory. */
typedef struct rushlight_tensor {
  rushlight_dtype dtype;
  int32_t rank;
  const int64_t* sizes;
  void* data;
  size_t bytes;
} rushlight_tensor;

/* An input or an output. The library owns these, and may add fields at the end. */
typedef struct rushlight_info {
  const char* name;
  rushlight_dtype dtype;
  int32_t rank;
  const int64_t* lowest_sizes; /* Of an input, for each dimension. */
  const int64_t* highest_sizes;
  int32_t is_written; /* Whether a call changes this input. It only reads the others. */
} rushlight_info;

typedef struct rushlight_program rushlight_program;
typedef struct rushlight_outputs rushlight_outputs;

RUSHLIGHT_API const char* rushlight_version(void);
/* Why this thread's last failed call failed, as UTF-8. It lasts until the next one fails. */
RUSHLIGHT_API const char* rushlight_last_error(void);
/* How many threads one call may use. */
RUSHLIGHT_API rushlight_status rushlight_set_num_threads(int32_t count);

/* `device` is as in "cpu" or "cuda:0"; NULL is the CPU. Neither the file nor the bytes are used afterwards.
 */
RUSHLIGHT_API rushlight_status rushlight_load(const char* path, const char* device,
                                              rushlight_program** program);
RUSHLIGHT_API rushlight_status rushlight_load_bytes(const void* bytes, size_t count, const char* device,
                                                    rushlight_program** program);
/* No call may be running it. Its outputs stay valid. */
RUSHLIGHT_API void rushlight_free_program(rushlight_program* program);

/* Each gives NULL past the last. What they give lasts as long as the program. */
RUSHLIGHT_API const rushlight_info* rushlight_input_info(const rushlight_program* program, size_t index);
RUSHLIGHT_API const rushlight_info* rushlight_output_info(const rushlight_program* program, size_t index);

RUSHLIGHT_API rushlight_status rushlight_run(const rushlight_program* program, const rushlight_tensor* inputs,
                                             size_t input_count, rushlight_outputs** outputs);
/* NULL past the last. It lasts until the outputs are freed. */
RUSHLIGHT_API const rushlight_tensor* rushlight_output(const rushlight_outputs* outputs, size_t index);
RUSHLIGHT_API void rushlight_free_outputs(rushlight_outputs* outputs);

#ifdef __cplusplus
}
#endif

#endif
