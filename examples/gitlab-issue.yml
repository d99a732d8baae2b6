# The label `coppice`, or a comment on an issue that starts with /coppice, gives a branch and a merge request.
# docs/bot.md says how to set up the webhook and the variables.
.coppice:
  image: rust:1.100
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
  variables:
    COPPICE_OUTPUT: $CI_PROJECT_DIR/coppice-output
    COPPICE_REF: main
  before_script:
    - git clone --depth 1 --branch "$COPPICE_REF" "$COPPICE_REPOSITORY" /opt/coppice
    - /opt/coppice/action/install.sh "$COPPICE_REPOSITORY" "$COPPICE_REF" /usr/local
    - mkdir -p .git/info && echo /coppice-output/ >> .git/info/exclude
    # The runner leaves its own token in the remote's address.
    - git remote set-url origin "$CI_PROJECT_URL.git"

# GITLAB_TOKEN is protected and scoped to this environment, so only these jobs have it.
.with-token:
  extends: .coppice
  environment:
    name: coppice-bot
    action: access

prepare:
  extends: .with-token
  resource_group: coppice
  script:
    - apt-get update && apt-get install --yes glab
    - agent ci prepare
  artifacts:
    paths: [coppice-output/]

work:
  extends: .coppice
  needs: [prepare]
  variables:
    AGENT_MODEL: anthropic/claude-sonnet-5-5
    COPPICE_ARGUMENTS: --max-cost 20 --max-time 50m --patience 10m
    GIT_DEPTH: 0
  script:
    - test -f coppice-output/request/request.json || exit 0
    # The model's commands have no network, so install what the tests need here.
    - agent ci run
  # A run that was killed has not been searched for secrets.
  after_script:
    - test -f coppice-output/exit-code || rm -rf coppice-output/run
  artifacts:
    when: always
    paths: [coppice-output/]
    exclude: [coppice-output/request/**/*]

publish:
  extends: .with-token
  needs: [prepare, work]
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
      when: always
  script:
    - test -f coppice-output/request/request.json || exit 0
    - apt-get update && apt-get install --yes glab
    - agent ci publish
