"""What the package adds to an error's message, for each remedy in hopsum/remedies.h that Python's calls meet."""

ADVICE = {
    "accept": "restore each from a backup, or take it as it is now with accept=NAME",
    "allow_backing": "to read it, give allow_backing=",
    "audit": "hopsum.audit names the others",
    "customization": "give the same customization=",
    "drop_absent": "if the data is gone, give drop_absent=True",
    "expect": "compare it with what hopsum.hash_file gives",
    "filter": "see include= and exclude=",
    "function": "see algorithm=, customization= and key=",
    "hidden_name": "to skip it, exclude= it; to read all such names, give include='*'",
    "hidden_other_data": "to skip it, give against_exclude=; to read it, add it to against=",
    "image_format": "see image=",
    "key": "give it as key=",
    "length": "to accept that, give its length as length=",
    "links": "give follow_links=True to follow links, or False not to",
    "list": "to check it against a list, call hopsum.audit",
    "overwrite": "give overwrite=True to replace it",
    "resume": "mend what failed or exclude= it, and add resume=True",
    "tensors": "if it lists tensors, compare it with what hopsum.hash_checkpoint gives",
    "zero_terminated": "give zero_terminated=True for lines that end in zero bytes, and only for those",
}
