/* Multiplies two matrices through the C API, and shows what a mistake looks like. */
#include <infiniop.h>
#include <stdio.h>
#include <stdlib.h>

static void check(infiniStatus_t status) {
  if (status == INFINI_STATUS_SUCCESS) return;
  fprintf(stderr, "status %d: %s\n", (int)status, infiniopGetLastError());
  exit(EXIT_FAILURE);
}

static infiniopTensorDescriptor_t describe_matrix(size_t rows, size_t columns) {
  const size_t shape[] = {rows, columns};
  infiniopTensorDescriptor_t matrix;
  check(infiniopCreateTensorDescriptor(&matrix, 2, shape, NULL, INFINI_DTYPE_F32));
  return matrix;
}

int main(void) {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const float b[] = {1, 0, 0, 1, 1, 1};
  float c[4];

  infiniopHandle_t handle;
  check(infiniopCreateHandle(&handle));
  infiniopTensorDescriptor_t a_layout = describe_matrix(2, 3);
  infiniopTensorDescriptor_t b_layout = describe_matrix(3, 2);
  infiniopTensorDescriptor_t c_layout = describe_matrix(2, 2);

  infiniopGemmDescriptor_t gemm;
  if (infiniopCreateGemmDescriptor(handle, &gemm, c_layout, a_layout, a_layout) !=
      INFINI_STATUS_SUCCESS) {
    printf("refused: %s\n", infiniopGetLastError());
  }
  check(infiniopCreateGemmDescriptor(handle, &gemm, c_layout, a_layout, b_layout));
  check(infiniopDestroyTensorDescriptor(a_layout));
  check(infiniopDestroyTensorDescriptor(b_layout));
  check(infiniopDestroyTensorDescriptor(c_layout));

  size_t workspace_size;
  check(infiniopGetGemmWorkspaceSize(gemm, &workspace_size));
  void* workspace = malloc(workspace_size);
  check(infiniopGemm(gemm, workspace, workspace_size, c, a, b, 1.0F, 0.0F, NULL));
  printf("c: %g %g %g %g\n", c[0], c[1], c[2], c[3]);

  free(workspace);
  check(infiniopDestroyGemmDescriptor(gemm));
  check(infiniopDestroyHandle(handle));
  return EXIT_SUCCESS;
}
