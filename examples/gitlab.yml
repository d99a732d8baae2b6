# Runs phase 1 of a plan in one job, and the rest in another.
# Set COPPICE_REPOSITORY and the provider's key in the project's CI/CD variables.
.coppice:
  image: rust:1.100
  variables:
    AGENT_MODEL: anthropic/claude-sonnet-5-5
    COPPICE_REF: main
    COPPICE_PLAN: plan.md
    COPPICE_OUTPUT: $CI_PROJECT_DIR/coppice-output
  before_script:
    - git clone --depth 1 --branch "$COPPICE_REF" "$COPPICE_REPOSITORY" /opt/coppice
    - /opt/coppice/action/install.sh "$COPPICE_REPOSITORY" "$COPPICE_REF" /usr/local
    - mkdir -p .git/info && echo /coppice-output/ >> .git/info/exclude
  script:
    - agent ci run
  # A run that was killed has not been searched for secrets.
  after_script:
    - test -f coppice-output/exit-code || rm -rf coppice-output/run
  artifacts:
    when: always
    paths: [coppice-output/]

first:
  extends: .coppice
  variables:
    COPPICE_ARGUMENTS: --phase 1 --max-cost 5 --max-time 50m

rest:
  extends: .coppice
  needs: [first]
  variables:
    COPPICE_ARGUMENTS: --max-cost 20 --max-time 50m
