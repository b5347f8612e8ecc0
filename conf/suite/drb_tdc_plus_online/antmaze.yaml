# Three early successes would set a record that is seldom reached again, so no policy is selected.
online:
  judged_episodes: 0
