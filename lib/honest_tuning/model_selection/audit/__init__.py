"""`audit`: the selection bias of a finished search, estimated from its fold scores."""
