# Online rows only. algo/sampler=null means the same.
{}
