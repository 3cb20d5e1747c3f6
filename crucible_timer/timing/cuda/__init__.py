"""The GPU's own interfaces: the driver, CUPTI, NVML, machine code, memory and streams."""
