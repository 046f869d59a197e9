"""The items and events that most tests of the console serve."""

API_KEY = "test-api-key"
MARKUP = '<img src="/x" onerror="window.ran = 1"><b>blue</b> & thing'
AWKWARD_ID = 'it\'s $(touch ran) `touch ran` \\ "é"/..'


def catalogue(pictures):
    items = [
        {
            "id": f"{colour}-{number}",
            "title": f"{colour} thing {number}",
            "brand": "Acme" if number % 2 else "Apex",
            "price": number,
            "sale": number == 3,
        }
        for colour in ("red", "green", "blue")
        for number in range(1, 9)
    ]
    return items + [
        {"id": "named", "Product Name": "green lamp", "Image Src": f"{pictures}/lamp?size=2"},
        {"id": "listed", "title": "green vase", "media": ["none", f"{pictures}/vase.png"]},
        {"id": "broken", "title": "green jug", "image": f"{pictures}/broken.png"},
        {"id": "linked", "title": "green cup", "url": f"{pictures}/cup", "image": "javascript:1"},
        {"id": "untitled", "description": "green find"},
        {"id": "markup", "title": MARKUP, "brand": MARKUP},
        {"id": AWKWARD_ID, "title": "blue awkward " + "w" * 150},
    ]


def events():
    """Each user keeps to a colour, and the first item of each colour is the most popular."""
    return [
        {"user": f"{colour}-user-{user}", "item": f"{colour}-{number}"}
        for colour in ("red", "green", "blue")
        for user in range(2, 9)
        for number in (1, user)
    ]


def stock(shop, pictures):
    shop.run("import", "items", shop.write_lines("items.jsonl", catalogue(pictures.url)))
    shop.run("import", "events", shop.write_lines("events.jsonl", events()))
