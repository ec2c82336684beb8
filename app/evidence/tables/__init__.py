"""Tables in stored text: their captions, units and typed cells."""
