TARGETS = $(foreach each,80 90 100,-gencode arch=compute_$(each),code=sm_$(each))

scenes: scenes.o
	nvcc $(TARGETS) -o $@ $< -lcublas -lcuda

scenes.o: scenes.cu
	nvcc $(TARGETS) -c -o $@ $<
