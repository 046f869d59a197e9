"""The multilingual model that the docs name, on model-written headlines in German and English."""

import json

from .server import serving

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
STORIES = [
    ("Central bank raises interest rates again", "Notenbank erhöht erneut die Zinsen"),
    ("Floods force thousands from their homes", "Hochwasser: Tausende müssen ihre Häuser räumen"),
    ("Late goal decides the cup final", "Spätes Tor entscheidet das Pokalendspiel"),
    ("Train drivers announce a strike", "Lokführer kündigen Arbeitskampf an"),
    ("New vaccine protects children from flu", "Neuer Impfstoff schützt Kinder vor Grippe"),
    ("Rents in big cities keep climbing", "Mieten in Großstädten steigen weiter"),
    ("Probe sends first pictures from a distant moon", "Sonde funkt erste Bilder von fernem Mond"),
    ("Thieves steal paintings worth millions", "Diebe erbeuten Gemälde im Millionenwert"),
    ("Drought threatens the wheat harvest", "Dürre bedroht die Weizenernte"),
    ("Carmaker cuts five thousand jobs", "Autohersteller streicht fünftausend Stellen"),
    ("Schools are short of teachers", "An den Schulen fehlen Lehrkräfte"),
    ("Wolves return to the northern forests", "Wölfe kehren in die Wälder des Nordens zurück"),
    ("Government loses its majority in parliament", "Regierung verliert die Mehrheit im Landtag"),
    ("Wind farms supply more electricity than coal", "Windräder liefern mehr Strom als Kohle"),
    ("Famous singer dies at eighty", "Berühmte Sängerin mit achtzig Jahren gestorben"),
    ("Avalanche buries three skiers", "Lawine verschüttet drei Wintersportler"),
]


def test_a_headline_leads_to_the_same_story_in_the_other_language(tmp_path):
    items = [
        {"id": f"{language}-{story}", "title": title, "language": language}
        for story, titles in enumerate(STORIES)
        for language, title in zip(("en", "de"), titles, strict=True)
    ]
    with serving(f"hf:{MODEL}", tmp_path, items, "--memory-budget=1GiB") as connection:

        def first(**request):
            connection.request("POST", "/v1/recommend", json.dumps(request))
            return json.load(connection.getresponse())["items"][0]["id"]

        for story in range(len(STORIES)):
            assert first(history=[f"en-{story}"]) == f"de-{story}"
            assert first(history=[f"de-{story}"]) == f"en-{story}"
        assert first(text="Streik bei der Bahn", filter={"language": "en"}) == "en-3"
        assert first(text="housing costs", filter={"language": "de"}) == "de-5"
