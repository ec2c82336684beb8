"""The debate workflow, in which three agents evaluate a startup and produce a GO or NOGO memo."""
