// As much of the NVIDIA driver as finding GPUs takes. FAKE_GPUS has a letter for each GPU's model, as in "AAB".
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
int cuInit(unsigned) { return *getenv("FAKE_GPUS") ? 0 : 100; }
int cuDriverGetVersion(int* version) { *version = atoi(getenv("FAKE_CUDA")); return 0; }
int cuDeviceGetCount(int* count) { *count = strlen(getenv("FAKE_GPUS")); return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuGetExportTable(const void**, const void*) { return 801; }  // NVRTC calls it without a test
int cuDevicePrimaryCtxRetain(void**, int) { return 801; }

int cuDeviceGetName(char* name, int size, int device) {
    snprintf(name, size, "Fake %c", getenv("FAKE_GPUS")[device]);
    return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
    int capability = atoi(getenv("FAKE_CAPABILITY"));
    *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : 0;
    return 0;
}
}
