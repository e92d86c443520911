LIBRARIES += $(if $(filter x86_64,$(CPU)),-lZydis)
