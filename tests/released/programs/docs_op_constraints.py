from tilescope.constraints import Exploration, Ttnn, nearest_legal, snippet

with Ttnn() as ttnn:
    query = {"op": "layer_norm", "inputs": [{"shape": [64, 64]}]}
    print(ttnn.ask(query).cb_peak)

    found = Exploration(ttnn, query).run()  # or iterate over it, and call found.cancel()
    print(found.legal().head(), found.illegal())
    print(snippet(found.candidates[found.legal().index[0]]))

    refused = found.candidates[found.illegal()["positions"][0][0]]
    print(nearest_legal(ttnn, refused).changes)
