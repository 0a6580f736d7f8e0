"""Finding the topics of unlabelled texts, describing them, and counting them by group."""
