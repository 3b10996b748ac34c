# The demo's synthetic grammar: a small fragment of English, in words that a real model can read too.
#
# A capitalised name is a symbol, and stands for one of its rules or words, each equally likely.
# `$number` takes one value throughout a rule, and `$other_number` takes the opposite one.

features:
  number: [singular, plural]
  gender: [male, female]

rules:
  Sentence:
    - Opening Clause
    - Opening Clause
    - Opening Clause Link Clause
  # Openings and adjectives move the words about, so that position alone gives little away.
  Opening:
    - ""
    - Hedge
    - Place
    - Hedge Place
  Clause:
    - Subject.$number.$gender Present.$number
    - Subject.$number.$gender Past.$number.$gender
  Subject.$number.$gender:
    - Person.$number.$gender
    - Person.$number.$gender Preposition Someone
  Someone:
    - Person.$number.$gender
  Person.$number.$gender:
    - The Noun.$number.$gender
    - The Noun.$number.$gender
    - Determiner.$number Noun.$number.$gender
  The:
    - the
    - the Adjective
  # Number and gender are needed twice, which leads the model to carry them along the sentence.
  Present.$number:
    - Verb.$number and Verb.$number
    - Verb.$number and Auxiliary.$number Participle
    - Auxiliary.$number Participle and Verb.$number
  Past.$number.$gender:
    - Intransitive
    - Transitive Someone
    - Transitive Reflexive.$number.$gender and Transitive Reflexive.$number.$gender

words:
  Noun.singular.male:
    [boy, man, king, father, brother, uncle, prince, husband, son,
     nephew, waiter, actor, duke, monk, lord, emperor, grandfather, gentleman]
  Noun.plural.male:
    [boys, men, kings, fathers, brothers, uncles, princes, husbands, sons,
     nephews, waiters, actors, dukes, monks, lords, emperors, grandfathers, gentlemen]
  Noun.singular.female:
    [girl, woman, queen, mother, sister, aunt, princess, wife, daughter,
     niece, waitress, actress, duchess, nun, lady, empress, grandmother, bride]
  Noun.plural.female:
    [girls, women, queens, mothers, sisters, aunts, princesses, wives, daughters,
     nieces, waitresses, actresses, duchesses, nuns, ladies, empresses, grandmothers, brides]
  Determiner.singular: [this, every]
  Determiner.plural: [these, many]
  Reflexive.singular.male: [himself]
  Reflexive.singular.female: [herself]
  Reflexive.plural.$gender: [themselves]
  Auxiliary.singular: [is, was]
  Auxiliary.plural: [are, were]
  Participle: [smiling, sleeping, waiting, laughing, singing, working, running, talking]
  Intransitive: [smiled, slept, waited, laughed, arrived, vanished, coughed, fell]
  Transitive: [blamed, praised, admired, injured, defended, introduced, described, amused]
  Adjective: [young, old, tall, happy, tired, clever]
  Verb.singular: [smiles, sleeps, waits, laughs, sings, works]
  Verb.plural: [smile, sleep, wait, laugh, sing, work]
  Hedge: [perhaps, apparently, of course]
  Place: [at home, in town, at school]
  Preposition: [near, behind, beside, with]
  Link: [because, while, although]

# Each template gives a grammatical sentence. Its twin has the two bracketed words exchanged, so the two
# hold the same words and only their order tells them apart.
tasks:
  subject_verb:
    - Opening The [Noun.$number.$gender] Preposition The [Noun.$other_number.$gender] Present.$number
  reflexive:
    - >-
      Opening The [Noun.singular.$gender] Preposition The [Noun.singular.$other_gender]
      Transitive Reflexive.singular.$gender and Transitive Reflexive.singular.$gender
  transitivity:
    - Someone [Transitive] Someone Link Someone [Intransitive]
    - Someone [Intransitive] Link Someone [Transitive] Someone
