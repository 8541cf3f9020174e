"""Seeded tool queries for the index benchmarks, each with a rewording.

They are clustered on purpose, as one tool's traffic is: thousands share a template and differ in
a name or a few digits. That is far harder for an approximate index than random vectors are.
"""

import random

WORDS = {
    "city": "Boston Denver Austin Seattle Chicago Miami Atlanta Dallas Portland Phoenix London "
    "Paris Berlin Madrid Rome Lisbon Vienna Prague Oslo Dublin Tokyo Seoul Beijing Mumbai Delhi "
    "Sydney Toronto Montreal Lima Cairo Nairobi Lagos Dubai Athens Warsaw Zurich Munich Osaka",
    "month": "January February March April May June July August September October November "
    "December",
    "product": "laptop headphones kettle backpack monitor keyboard jacket blender camera router "
    "printer mattress bicycle tent watch speaker desk lamp toaster drone phone tablet sofa oven "
    "charger guitar helmet suitcase projector microphone thermostat dishwasher",
    "quality": "cheap wireless refurbished compact waterproof quiet portable black white large "
    "small professional lightweight durable used premium",
    "fault": "overheating leaking beeping freezing rattling flickering restarting smoking "
    "disconnecting squeaking",
    "metric": "revenue churn profit headcount signups refunds latency traffic inventory spending "
    "conversions complaints downloads renewals",
    "team": "sales marketing support finance engineering legal logistics design research security",
    "verb": "parse sort merge validate compress encrypt stream cache serialize filter paginate "
    "deduplicate upload index mock profile",
    "thing": "dates images logs tables emails arrays strings passwords invoices graphs sockets "
    "cookies timestamps archives queues spreadsheets",
    "language": "Python Rust Go Java Kotlin Swift Ruby PHP TypeScript Scala Haskell Elixir",
    "name": "Smith Garcia Chen Patel Kim Novak Silva Okafor Rossi Dubois Tanaka Ivanov Cohen "
    "Nguyen Larsen Murphy Haddad Kowalski Santos Weber",
}
WORDS = {slot: words.split() for slot, words in WORDS.items()}
WORDS["destination"] = WORDS["city"]

TEMPLATES = [
    ("where is order {number}", "where is my order {number}"),
    ("flights from {city} to {destination} on {month} {day}",
     "find flights from {city} to {destination} on {month} {day}"),
    ("weather in {city} on {month} {day}", "what is the weather in {city} on {month} {day}"),
    ("{quality} {product} under {price} dollars",
     "a {quality} {product} for under {price} dollars"),
    ("why is my {quality} {product} {fault}", "my {quality} {product} is {fault}, why"),
    ("{team} {metric} in {city} for {month} {year}",
     "show the {team} {metric} for {month} {year} in {city}"),
    ("how to {verb} {thing} in {language}", "how do I {verb} {thing} in {language}"),
    ("emails from {name} about the {team} {metric} report",
     "emails from {name} regarding the {team} {metric} report"),
    ("can I return a {product} bought in {city} in {month}",
     "can I return the {product} that I bought in {city} in {month}"),
    ("hotels in {city} under {price} dollars in {month}",
     "{city} hotels under {price} dollars in {month}"),
]  # fmt: skip


def queries(count, seed=0):
    """`count` distinct texts, each as (text, rewording)."""
    rng = random.Random(seed)
    pairs = {}
    while len(pairs) < count:
        slots = {slot: rng.choice(words) for slot, words in WORDS.items()}
        slots["number"] = rng.randrange(100_000, 1_000_000)
        slots["day"], slots["year"] = rng.randint(1, 28), rng.randint(2015, 2026)
        slots["price"] = rng.randrange(20, 1000, 10)
        text, rewording = (template.format(**slots) for template in rng.choice(TEMPLATES))
        pairs[text] = rewording
    return list(pairs.items())
