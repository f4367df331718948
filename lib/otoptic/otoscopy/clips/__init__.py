"""Reading clips: videos, folders of pictures and records, and the field of view in them."""
