from sipblas import show_config

show_config()
