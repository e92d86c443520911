LIBRARIES += -lZydis
