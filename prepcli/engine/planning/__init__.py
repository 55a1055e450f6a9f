"""From a recipe or a state to a graph of work. Nothing here touches the rows."""
