LIBRARIES += -ljansson
