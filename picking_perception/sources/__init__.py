"""Where frames come from: bags, folders and cameras."""
