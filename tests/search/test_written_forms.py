"""Matching across the written forms of numbers and names."""

import pytest

from spellvec import Index

# Each query, its expected first match, and the distractors.
FIRST_MATCHES = [
    ("digoxin .25mg", "Digoxin 0.25 mg tablets", ["Digoxin 25 mg", "Digoxin 2.5 mg"]),
    ("digoxin 25mg", "Digoxin 25 mg tablets", ["Digoxin .25 mg", "Digoxin 0.25 mg"]),
    ("hose 2.5 m", "Hose 2.50 m", ["Hose 25 m", "Hose 2.55 m", "Hose 5.2 m", "Hose 250 m"]),
    ("hose 2.2 m", "Hose 2.20 m", ["Hose 22 m", "Hose 2.25 m", "Hose 2 m"]),
    ("juice 0,75l", "Juice 0.75 litre carton", ["Juice 75 L", "Juice 7.5 L"]),
    ("paint 2.5l", "Paint 2.5 litre tin, matt white", ["Paint 25 L"]),
    ("escitalopram 10mg", "Escitalopram oxalate 10 mg tablets", ["Citalopram 10 mg"]),
    ("levocetirizine 5mg", "Levocetirizine syrup 5 mg bottle", ["Cetirizine 5 mg"]),
    ("item5", "Agenda Item 5", ["Items"]),
    ("aspirin 5 mg", "Aspirin 5.0 mg", ["Aspirin 50 mg", "Aspirin 0.5 mg"]),
    ("ruby 3.10 guide", "Ruby 3.10 guides", ["Ruby 3.1 guide"]),
    ("heater 2000 w", "Heater 2,000 W", ["Heater 200 W", "Heater 2 W", "Heater 20000 W"]),
    ("heater 2500 w", "Heater 2.500 W", ["Heater 250 W", "Heater 500 W", "Heater 25000 W"]),
    ("flour 1.25 kg", "Flour 1.250 kg", ["Flour 125 kg", "Flour 1.5 kg", "Flour 25 kg"]),
    ("battery 20000 mah", "Battery 20 000 mAh", ["Battery 2000 mAh", "Battery 20 mAh"]),
    ("invoice 1.234,50", "Invoice 1,234.5", ["Invoice 1.234", "Invoice 234.50"]),
    ("prize 150000", "Prize 1,50,000", ["Prize 15000", "Prize 1500000"]),
    ("storage -20", "Storage at −20 degrees", ["Storage 20", "Storage -25"]),
    ("storage 20", "Storage at 20 degrees", ["Storage -20"]),
    ("donor o-", "Donor group O-", ["Donor group O", "Donor group O+"]),
    ("voucher 50 eur", "Voucher €50", ["Voucher $50", "Voucher £50"]),
    ("£50 voucher", "Voucher £50.00", ["$50 voucher", "Voucher 50"]),
    ("bay 007", "Bay 7", ["Bay 70", "Bay 107", "Bay 700", "Bay 1007"]),
    ("gate 9", "Gate 09", ["Gate 90", "Gate 19", "Gate 99"]),
    ("QZ-0031", "QZ31", ["QZ-0013", "QZ-1031", "QZ-0032"]),
    ("part 4471 009", "Part 4471009", ["Part 44719", "Part 4471008"]),
    ("room ٣٥", "Room 35", ["Room 53", "Room"]),
    ("night train 2", "Night Train II", ["Night Train", "Night Train III", "Night Train 12"]),
    ("night train 5", "Night Train V", ["Night Train", "Night Train IV", "Night Train VI"]),
    ("night train ix", "Night Train 9", ["Night Train", "Night Train X", "Night Train XI"]),
    ("louis 14", "Louis ⅩⅣ", ["Louis XVI", "Louis", "Louis IV"]),
    ("james 1", "James I of England", ["James II", "James II of England"]),
    ("type 1 diabetes", "Type I diabetes", ["Type II diabetes", "Diabetes"]),
    ("super bowl 40", "Super Bowl XL", ["Super Bowl", "Super Bowl XLI", "Super Bowl X"]),
    ("iphone x", "iPhone X 64GB", ["iPhone XS", "iPhone 8"]),
    ("shirt xl", "Shirt blue XL", ["Shirt 40"]),
    ("UNCLE", "U.N.C.L.E.", ["Uncles", "Aunt", "Nuclei"]),
    ("b.b.c. news", "BBC News at Six", ["ABC News", "CBC News"]),
    ("jrr tolkien", "J. R. R. Tolkien", ["Tolkien", "J. Tolkien"]),
    ("США", "С.Ш.А.", ["Саша", "Шах"]),
    ("Bodo", "Bodø", ["Bod", "Body", "Bode"]),
    ("lodz hotel", "Hotel Łódź", ["Hotel Lodi", "Lodge Hotel"]),
    ("Dakovo", "Đakovo", ["Jakovo", "Dakota"]),
    ("Aero", "Ærø", ["Aeron", "Hero"]),
    ("Diyarbakir", "Diyarbakır", ["Diyarbak"]),
    ("שלום", "שָׁלוֹם", ["שלומי", "חלום"]),
    ("كتاب", "كِتَابٌ", ["كتب", "كاتب"]),
    ("احمد", "أحمد", ["حمد", "محمد"]),
    ("елка", "ёлка", ["белка", "елки"]),
    ("молоко", "молоко́", ["молоток", "молока"]),
    ("αθηνα", "Αθήνα", ["αθηναι"]),
    ("りんご", "リンゴ", ["りんじ", "だんご"]),
    ("ﾊﾞｽ", "ばす", ["ハス", "パス"]),
    ("Willow (Palm Springs)", "Willow", ["Copley (Palm Springs)", "Elm", "Oak House"]),
    ("Willow [Palm Springs]", "Willow", ["Copley [Palm Springs]", "Elm", "Oak House"]),
    ("Willow, Palm Springs", "Willow", ["Copley, Palm Springs", "Elm", "Oak House"]),
    ("Willow - Palm Springs", "Willow", ["Copley - Palm Springs", "Elm", "Oak House"]),
    ("Willow (Palm Springs)", "Willow Palm Springs", ["Willow", "Willow (Reno)"]),
    ("Willow (Palm Sprngs)", "Willow (Palm Springs)", ["Willow", "Willow (Reno)"]),
    ("Mercury (planet)", "Planet Mercury", ["Mercury", "Mercury (element)"]),
    ("Garden (San Luis Obispo)", "Garden", ["Novo (San Luis Obispo)", "Elm"]),
]

DISTINCT_WORDS = [
    ("काम", "कम"),
    ("दिन", "दीन"),
    ("ข้าว", "ขาว"),
    ("かき", "かぎ"),
    ("パン", "バン"),
    ("мой", "мои"),
    ("її", "іі"),
    ("公式", "攻势"),
    ("橋", "箸"),
    ("자다", "차다"),
    ("нет", "net"),
]

DIFFERENT_ENTITIES = [
    ("Cold room -20 C", "Cold room 20 C"),
    ("Offset (−3)", "Offset (3)"),
    ("Balance -$40", "Balance $40"),
    ("Balance $-40", "Balance $40"),
    ("Donor group AB-", "Donor group AB"),
    ("Donor group B+", "Donor group B-"),
    ("Donor group A", "Donor group B"),
    ("Tumour HER2-", "Tumour HER2"),
    ("Patients aged < 65", "Patients aged > 65"),
    ("Discount of 15%", "Discount of 15"),
    ("Voucher €25", "Voucher ¥25"),
    ("Voucher 25 dollars", "Voucher 25 euros"),
    ("Voucher 25 CHF", "Voucher 25 SEK"),
    ("Aisle 3 Shelf 7", "Aisle 7 Shelf 3"),
    ("Aisle 3 Shelf 7", "Shelf 3 Aisle 7"),
    ("Board 2 cm x 4 cm", "Board 4 cm x 2 cm"),
    ("Donor A-, adult", "Donor A, adult"),
    ("3 apples 2 pears", "2 apples 3 pears"),
    ("Report 2024-03-04", "Report 2024-04-03"),
    ("Annual report of the board 2023", "Annual report of the board 2024"),
    ("Digoxin .25 mg", "Digoxin 25 mg"),
    ("Digoxin 25 mg", "Digoxin 25 mcg"),
    ("Copper pipe 1/2 inch", "Copper pipe 12 inch"),
    ("Box of 1.000 screws", "Box of 1 screws"),
    ("Ruby 3.10 guide", "Ruby 3.1 guide"),
    ("Night Train II", "Night Train III"),
    ("Night Train", "Night Train II"),
    ("Mill Lane flat 4A", "Mill Lane flat 4B"),
    ("Mill Lane flat 4", "Mill Lane flat 4a"),
    ("Galaxy S9+ case", "Galaxy S9 case"),
    ("Headphones WH-1000XM4", "Headphones WF-1000XM4"),
    ("Laptop case LC13AQUAXV2", "Laptop case LC13BLUEXV2"),
    ("Sunny two bedroom flat", "Sunny three bedroom flat"),
    ("Donor group B negative", "Donor group B positive"),
    ("Cold room minus 20", "Cold room 20"),
    ("Depot in Portland, OR", "Depot in Portland, ME"),
    ("Filter KRTV-20", "Filter KRTW-20"),
    ("Cotton shirt blue XL", "Cotton shirt blue XS"),
    ("Cotton shirt blue XL", "Cotton shirt blue XXL"),
    ("Alkaline AA batteries", "Alkaline AAA batteries"),
    ("Introduction to C++", "Introduction to C#"),
    ("Vitamin B12 tablets", "Vitamin D12 tablets"),
    ("Hepatitis A vaccine", "Hepatitis B vaccine"),
    ("Toner cartridge A1B2C3", "Toner cartridge B1A2C3"),
    ("Graphics card 4070 Ti", "Graphics card 4070"),
    ("会议室301", "会议室302"),
]

SAME_ENTITIES = [
    ("Headphones WH-1000XM4", "Headphones WH 1000 XM4"),
    ("Headphones WH-1000XM4", "headphones wh1000xm4"),
    ("Phone KX-TG6572", "Phone KXTG 6572"),
    ("Kettle BRK-T120 steel - BRKT120", "Kettle BRKT120"),
    ("Cordless phone KX-TG6572", "Black cordless phone KXTG6572"),
    ("Desk lamp - 40 W", "Desk lamp 40W"),
    ("Pages 10-20", "Pages 10–20"),
    ("Hose 2.50 m", "Hose 2,5 m"),
    ("Hose 2.20 m", "Hose 2.2m"),
    ("Heater 2,000 W", "Heater 2000W"),
    ("Voucher $25.00", "Voucher 25 USD"),
    ("Balance -$40", "Balance $-40"),
    ("Cold room −20 C", "Cold room -20°C"),
    ("Bay 007", "Bay 7"),
    ("Sunny two bedroom flat", "Sunny 2 bedroom flat"),
    ("Egg cups x 6", "Egg cups x6"),
    ("U.S. D.O.J. report", "US DOJ report"),
    ("Night Train II", "Night Train 2"),
    ("Night Train V", "Night Train 5"),
    ("U.N.C.L.E.", "UNCLE"),
    ("Bodø", "Bodo"),
    ("Aisle 3 Shelf 7", "Shelf 7, Aisle 3"),
    ("Tesla Model 3 2019", "2019 Tesla Model 3"),
    ("Basmati rice 5 kg", "Basmati rice 5 kilograms"),
    ("Acme support line 555-010-4477", "Acme support line 5550104477"),
    ("12 Mill Street", "12 Mill St"),
    ("Confrence room 12", "Conference room 12"),
    ("John A. Smithson", "John Smithson"),
    ("Cotton V neck shirt", "Cotton V-neck shirt"),
    ("Pre- and postnatal care", "Pre and postnatal care"),
    ("Box of 12 pencils", "Box 12 pencils"),
]


@pytest.mark.parametrize(("query", "expected", "distractors"), FIRST_MATCHES)
def test_first_match(english, query, expected, distractors):
    assert Index([*distractors, expected], english).search(query, 1)[0].text == expected


@pytest.mark.parametrize(("word", "other"), DISTINCT_WORDS)
def test_folding_keeps_distinct_words_apart(english, word, other):
    scores = {match.text: match.score for match in Index([other, word], english).search(word + "!")}
    assert scores[word] == 0.999
    assert scores.get(other, 0) < 0.9


@pytest.mark.parametrize("texts", DIFFERENT_ENTITIES, ids=" | ".join)
def test_different_identifiers_are_not_near_duplicates(english, texts):
    assert list(Index(texts, english).near_duplicates(min_score=0)) == []


@pytest.mark.parametrize("texts", SAME_ENTITIES, ids=" | ".join)
def test_equal_identifiers_are_near_duplicates(english, texts):
    assert [pair[:2] for pair in Index(texts, english).near_duplicates(min_score=0.5)] == [(0, 1)]


def test_a_conflicting_text_does_not_count_toward_topn(english):
    texts = ["Aisle 3 Shelf 7", "Aisle 7 Shelf 3", "Aisle 3 Shelves 7", "Aisle 7 Shelves 3"]
    pairs = Index(texts, english).near_duplicates(1, min_score=0.5)
    assert sorted(pair[:2] for pair in pairs) == [(0, 2), (1, 3)]


def test_an_empty_query_does_not_match_a_text_that_normalizes_to_nothing(english):
    index = Index(["℠", "\u200b", "\u00ad", "desk"], english)
    assert index.search(["", " ", None]) == [[], [], []]
    assert list(index.near_duplicates()) == []
