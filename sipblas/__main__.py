from sipblas import acl, show_config
from sipblas.acl._runtime import RUNTIME

show_config()
# Not part of show_config: this starts the vendor's runtime, after which a fork cannot use it.
try:
    print(f"{'npu:':11}{RUNTIME.device_count()} x {acl.Device(0).name}")
except acl.AclError as error:
    print(f"{'npu:':11}none, because {error}")
