def judged(is_met):
    return "met   " if is_met else "MISSED"
