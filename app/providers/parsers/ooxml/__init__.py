"""The parts of Office Open XML that Word documents and PowerPoint decks share."""
