/* libnvidia-ml.so.1, which torch 2 opens to count cards and to word its out-of-memory error. */
#include "../shared/layer.h"

PLACEHOLDER(nvmlInit);
PLACEHOLDER(nvmlInit_v2);
PLACEHOLDER(nvmlDeviceGetCount_v2);
PLACEHOLDER(nvmlDeviceGetComputeRunningProcesses);
PLACEHOLDER(nvmlDeviceGetGpuFabricInfoV);
PLACEHOLDER(nvmlDeviceGetHandleByPciBusId_v2);
PLACEHOLDER(nvmlDeviceGetNvLinkRemoteDeviceType);
PLACEHOLDER(nvmlDeviceGetNvLinkRemotePciInfo_v2);
PLACEHOLDER(nvmlSystemGetCudaDriverVersion_v2);
