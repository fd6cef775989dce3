"""The camera's mount, clock offset and depth scale, from fruit that must stay in one place."""
