"""Tables as users save them: one reader, one vocabulary, one joiner, and the predictions table."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
