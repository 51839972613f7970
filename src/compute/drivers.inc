// The registry of back ends: the CPU first, and then GPUs in the order that `--device auto` tries
// them. Each line names a namespace within deltafin that defines `kDriver`.
DELTAFIN_DRIVER(cpu)
DELTAFIN_DRIVER(metal)
DELTAFIN_DRIVER(cuda)
DELTAFIN_DRIVER(vulkan)
