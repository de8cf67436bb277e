"""The types of sample that `from_iq` reads."""

SAMPLE_TYPES = ["i1", "u1", "<i2", ">i2", "<f2", ">f2", "<f4", ">f4"]
