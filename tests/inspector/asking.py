"""Short ways to ask what the page asks."""


def ask(client, path):
    response = client.get(f"api/{path}")
    assert response.status_code == 200, response.text
    return response.json()


def about(client, node):
    return ask(client, f"nodes/{node.serial}")


def boxes(client):
    return {box["name"]: box for box in ask(client, "graph")["boxes"]}


def everything(client):
    """All that the page can be told, as text."""
    graph = ask(client, "graph")
    nodes = [f"nodes/{box['id']}" for box in graph["boxes"] if box["kind"] != "document"]
    return repr([graph, *(ask(client, path) for path in ["runtime", "events", "spans", *nodes])])
