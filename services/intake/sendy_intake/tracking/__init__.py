"""Opens and clicks: the links that tell of them, and their record on the job."""
