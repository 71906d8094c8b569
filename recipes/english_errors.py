"""Synthetic English misspellings of the kinds that a list of typos lacks: by ear, and shortened."""

import itertools
import random
import re

from spellvec.spelling.sound_keys import hash_sounds

# Each group lists spellings of one sound, or of sounds that learners confuse. `_` is no letter.
_SOUND_GROUPS = """
    ee,ea,ie,ei,e,i,y  ai,ay,a,ei,e  igh,i,y,ie  oa,ow,o,ou  oo,u,ou,ew,ue  ou,ow,au  au,aw,or,o,al
    er,ir,ur,or,ar,ear,our  a,e,i,o,u  a,e,i  e,i  a,e  o,u  e,_  oi,oy  ia,a,ie  c,k,ck,ch
    s,c,ss,sc,z
    f,ph,gh,ff  g,j,dg  tion,sion,shon,cion,shun,ssion  sh,ch,ti,ci,s  ch,tch  x,cs,ks,cks  qu,kw,cu
    w,wh  r,wr,rh  n,kn,gn  m,mb,mn  t,bt,ght,ed  th,t,f  l,r  b,p  d,t  v,f,b,w  m,n  le,el,al,il
    ous,us,es  ture,cher,chur  sw,s  gu,g  ps,s  h,_  ould,ud,ood  ly,ley,lly  ies,ys  ied,yed
"""
_GROUPS = [group.replace("_", "").split(",") for group in _SOUND_GROUPS.split()]
_CONSONANT = re.compile(r"(?<=[aeiou])([bcdfglmnprst])\1?")
_ABBREVIATION_OMISSIONS = re.compile(r"(?<=.)[aeiou]|c(?=k)|(.)(?=\1)")


def misspell_by_ear(word: str, rng: random.Random) -> str:
    """Return `word` with some sounds respelled, consonants doubled or letters dropped."""
    for _ in range(1 + rng.binomialvariate(max(len(word) - 3, 0), 0.15)):
        choice, consonants = rng.random(), list(_CONSONANT.finditer(word))
        if choice < 0.15 and consonants:
            match = rng.choice(consonants)
            word = word[: match.start()] + match[1] * (3 - len(match[0])) + word[match.end() :]
        elif choice < 0.25 and len(word) > 5:
            position = rng.randrange(2, len(word) - 1)
            word = word[:position] + word[position + 1 :]
        elif choice < 0.29:
            word = word[:-1] if word.endswith("e") else word + "e"
        else:
            word = _respell_sound(word, rng)
    return word


def make_homophones(words: list[str], rng: random.Random) -> list[tuple[str, str]]:
    """Respell one sound of each of `words`; return the homophonous (spelling, word) pairs."""
    spellings = [_respell_sound(word, rng) for word in words]
    is_same = hash_sounds(spellings)[:, 0] == hash_sounds(words)[:, 0]
    return list(itertools.compress(zip(spellings, words, strict=True), is_same))


def abbreviate(word: str) -> str:
    """Return the first letter and the consonants of `word`: `tickets` gives `tkts`."""
    return _ABBREVIATION_OMISSIONS.sub("", word)


def _respell_sound(word: str, rng: random.Random) -> str:
    """Replace one spelling in `word` by another of its group, preferring longer spellings."""
    sites = [
        (match, group)
        for group in _GROUPS
        for spelling in group
        if spelling and spelling in word
        for match in re.finditer(spelling, word)
    ]
    if not sites:
        return word
    weights = [len(match[0]) ** 2 * (1 if match.start() else 0.7) for match, _ in sites]
    match, group = rng.choices(sites, weights)[0]
    replacement = rng.choice([spelling for spelling in group if spelling != match[0]])
    return word[: match.start()] + replacement + word[match.end() :]
