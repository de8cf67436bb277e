# make -C tests/api/acl/double OUT=folder lays the libraries out as CANN and SiP do.
# cann-8 is an older runtime: it has only the former name, and lacks three functions.
# sip-early is any SiP before the release of 9.1.
CXXFLAGS := -std=c++17 -O1 -Wall -Werror -fPIC
LINK = mkdir -p $(@D) && $(CXX) -shared -Wl,-soname,$(@F) $^ -o $@
SHARED := $(addprefix $(OUT)/,control.o memory.o streams.o)

all: $(addprefix $(OUT)/,cann/lib64/libacl_rt.so cann/lib64/libnnopbase.so \
	cann-8/lib64/libascendcl.so cann-8/lib64/libnnopbase.so \
	sip/lib/libasdsip.so sip-early/lib/libasdsip.so)

$(OUT)/%.o: %.cpp double.h arithmetic.h
	$(CXX) $(CXXFLAGS) -c $< -o $@
$(OUT)/old-devices.o: devices.cpp double.h
	$(CXX) $(CXXFLAGS) -DOLD_RUNTIME -c $< -o $@

%/libacl_rt.so: $(SHARED) $(OUT)/devices.o
	$(LINK)
%/libascendcl.so: $(SHARED) $(OUT)/old-devices.o
	$(LINK)
%/libnnopbase.so: $(OUT)/tensors.o
	$(LINK)
%/libasdsip_core.so:
	mkdir -p $(@D) && $(CXX) -shared -Wl,-soname,$(@F) -x c++ /dev/null -o $@
# Like the vendor's, it needs a library beside it and has no run path to find it by.
%/libasdsip.so: $(addprefix $(OUT)/,sip.o fft.o filter.o operands.o) %/libasdsip_core.so
	$(CXX) -shared -Wl,--no-as-needed $^ -o $@
$(OUT)/sip/lib/libasdsip.so: $(OUT)/release.o

.SECONDARY:
