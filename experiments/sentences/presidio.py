"""Prints labelled sentences from the templates and invented people in the package presidio-evaluator 0.3.2.

Usage: python presidio.py PACKAGE_FOLDER tuning|test
"""

import csv
import random
import re
import sys
from pathlib import Path

PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")
FILLS_PER_TEMPLATE = 2


def list_values(person: dict[str, str]) -> dict[str, str]:
    """What each placeholder becomes, with the marks of the direct identifiers."""
    first, last = person["GivenName"], person["Surname"]
    postcode = f"{{postcode:{person['ZipCode']}}}"
    values = {
        "address": f"{{address:{person['StreetAddress']}}}, {person['City']} {postcode}",
        "postcode": postcode,
        "zipcode": postcode,
        "phone_number": f"{{phone:{person['TelephoneNumber']}}}",
        "email": f"{{email:{person['EmailAddress']}}}",
        # The file has card numbers only as a spreadsheet rounded them.
        "credit_card_number": f"{{number:{int(float(person['CCNumber'])) + int(person['Number'])}}}",
        "date_of_birth": f"{{birthdate:{person['Birthday']}}}",
        "organization": person["Company"],
        "city": person["City"],
        "country": person["CountryFull"],
        "age": person["Age"],
        "job": person["Occupation"].lower(),
    }
    for suffix in ["", "_male", "_female", "_nonbinary"]:
        values[f"prefix{suffix}"] = person["Title"]
        values[f"first_name{suffix}"] = f"{{name:{first}}}"
        values[f"last_name{suffix}"] = f"{{name:{last}}}"
        values[f"name{suffix}"] = values["person"] = f"{{name:{first} {last}}}"
    return values


def main(package: str, half: str) -> None:
    folder = Path(package, "data_generator", "raw_data")
    with open(folder / "FakeNameGenerator.com_3000.csv", encoding="utf-8-sig") as file:
        people = [list_values(row) for row in csv.DictReader(file)]
    templates = (folder / "templates.txt").read_text(encoding="utf-8").splitlines()[["tuning", "test"].index(half) :: 2]
    draw = random.Random(half)
    for template in templates * FILLS_PER_TEMPLATE:
        names = PLACEHOLDER.findall(template)
        if all(name in people[0] for name in names) and any("{" in people[0][name] for name in names):
            print(PLACEHOLDER.sub(lambda match: draw.choice(people)[match[1]], template).replace("\\n", " "))


main(*sys.argv[1:])
