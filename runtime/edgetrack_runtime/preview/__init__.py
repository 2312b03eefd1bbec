"""The page, and the JSON endpoints, through which targets are chosen while a run goes on."""
