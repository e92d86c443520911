LIBRARIES += -llzma
