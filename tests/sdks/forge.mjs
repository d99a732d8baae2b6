// A mock of GitHub and of GitLab on loopback, for tests/bot. Its folder holds `state.json`, which the test reads and
// edits, the bare repository `r.git`, and each job's artifact. GitHub's side is reached as an HTTP proxy.
import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { checkCall, checkEvent, checkQuery } from "./described.mjs";

const [folder, token] = process.argv.slice(2);
const BOT = "github-actions[bot]";
let state;

const git = (...words) => execFileSync("git", ["-C", `${folder}/r.git`, ...words], { encoding: "utf8" }).trim();
const tip = (branch) => git("for-each-ref", "--format=%(objectname)", `refs/heads/${branch}`);
function zip(job) {
  execFileSync("python3", ["-m", "zipfile", "-c", "../artifact.zip", ...readdirSync(`${folder}/${job}`)], { cwd: `${folder}/${job}` });
  return readFileSync(`${folder}/artifact.zip`);
}
const USERS = ["maintainer", "stranger", BOT];
const user = (login) => ({ id: USERS.indexOf(login) + 1, login, type: login === BOT ? "Bot" : "User" });
const pullWith = (number) => state.pulls.find((it) => it.number === Number(number));
const add = (list, item) => list[list.push({ id: 1000 + list.length, ...item }) - 1];
const commentWith = (id) => state.comments.find((it) => it.id === Number(id));
const commentsOf = (number) => state.comments.filter((it) => it.thread === Number(number));
const openPull = (fields) => add(state.pulls, { number: 50 + state.pulls.length, state: "open", ...fields });

const comment = (it) => ({ id: it.id, body: it.body, user: user(it.user) });
const review = (it) => ({ id: it.id, body: it.body, state: it.state, commit_id: it.commit_id ?? null, user: user(it.user) });
const pull = ({ number, state, title, body, draft, head, base, fork }) => ({
  ...{ number, state, title, body, draft, node_id: `node${number}`, html_url: `http://github.localhost/o/r/pull/${number}` },
  head: { ref: head, sha: tip(head), repo: { id: fork ? 2 : 1 } },
  base: { ref: base, sha: tip(base), repo: { id: 1 } },
});

function filesOf({ base, head }) {
  const patch = (name) => git("diff", `${base}...${head}`, "--", name).replace(/^.*?^@@/ms, "@@");
  return git("diff", "--name-only", `${base}...${head}`).split("\n").map((filename) => ({ filename, patch: patch(filename) }));
}

/** GitHub refuses a comment on a line that the diff does not show. */
function addReview(number, body) {
  const shows = ({ path, line }) =>
    [...(filesOf(pullWith(number)).find((it) => it.filename === path)?.patch ?? "").matchAll(/^@@ \S+ \+(\d+),?(\d*)/gm)].some(
      ([, first, count]) => line >= first && line < Number(first) + Number(count || 1),
    );
  if (!body.comments.every(shows)) return [422, { message: "Line could not be resolved" }];
  return [200, review(add(state.reviews, { ...body, state: "COMMENTED", user: BOT }))];
}

const R = "/repos/{owner}/{repo}";
const github = {
  [`GET ${R}/collaborators/{username}/permission`]: ({ username }) => [200, { permission: username === "maintainer" ? "write" : "read" }],
  [`GET ${R}/issues/{issue_number}/comments`]: ({ issue_number }) => [200, commentsOf(issue_number).map(comment)],
  [`POST ${R}/issues/{issue_number}/comments`]: ({ issue_number }, { body }) => [201, comment(add(state.comments, { thread: Number(issue_number), user: BOT, body }))],
  [`PATCH ${R}/issues/comments/{comment_id}`]: ({ comment_id }, body) => [200, comment(Object.assign(commentWith(comment_id), body))],
  [`GET ${R}/pulls`]: (_, __, query) => {
    const fits = (it) =>
      [null, `o:${it.head}`].includes(query.get("head")) &&
      [null, it.base].includes(query.get("base")) &&
      ["all", it.state].includes(query.get("state") ?? "open");
    return [200, state.pulls.filter(fits).map(pull)];
  },
  [`POST ${R}/pulls`]: (_, body) => {
    if (state.forbids_pulls) return [403, { message: "GitHub Actions is not permitted to create or approve pull requests." }];
    const is_open = state.pulls.some((it) => it.head === body.head && it.state === "open");
    return is_open || !tip(body.head) ? [422, { message: "Validation Failed" }] : [201, pull(openPull(body))];
  },
  [`GET ${R}/pulls/{pull_number}`]: ({ pull_number }) => [200, pull(pullWith(pull_number))],
  [`PATCH ${R}/pulls/{pull_number}`]: ({ pull_number }, body) => [200, pull(Object.assign(pullWith(pull_number), body))],
  [`GET ${R}/pulls/{pull_number}/files`]: ({ pull_number }) => [200, filesOf(pullWith(pull_number))],
  [`GET ${R}/pulls/{pull_number}/reviews`]: () => [200, state.reviews.map(review)],
  [`POST ${R}/pulls/{pull_number}/reviews`]: ({ pull_number }, body) => addReview(pull_number, body),
  [`GET ${R}/pulls/{pull_number}/comments`]: () => [
    200,
    state.reviews.flatMap(({ id, comments }) => comments.map((it) => ({ ...it, pull_request_review_id: id, diff_hunk: "@@ -0,0 +1 @@\n+one" }))),
  ],
  [`GET ${R}/branches/{branch}`]: ({ branch }) => (tip(branch) ? [200, { commit: { sha: tip(branch) } }] : [404, {}]),
  [`GET ${R}/actions/runs/{run_id}`]: ({ run_id }) => [200, { id: Number(run_id), status: state.is_busy ? "in_progress" : "completed", head_sha: tip("main"), head_repository: { id: 1 } }],
  [`GET ${R}/actions/runs/{run_id}/jobs`]: () => [200, { jobs: ["success", "failure"].map((conclusion, id) => ({ id, name: `job ${id}`, conclusion })) }],
  [`GET ${R}/actions/jobs/{job_id}/logs`]: ({ job_id }) => [302, `/blobs/log/${job_id}`],
  [`GET ${R}/actions/runs/{run_id}/artifacts`]: ({ run_id }) => {
    const archive_download_url = `http://api.github.localhost/repos/o/r/actions/artifacts/${run_id}/zip`;
    const artifacts = existsSync(`${folder}/${run_id}`) ? [{ name: "coppice", expired: false, archive_download_url }] : [];
    return [200, { artifacts }];
  },
  [`GET ${R}/actions/artifacts/{artifact_id}/{archive_format}`]: ({ artifact_id }) => [302, `/blobs/zip/${artifact_id}`],
};

const P = "/api/v4/projects/1";
const note = (it) => ({ id: it.id, body: it.body, system: false, author: { id: user(it.user).id, username: it.user } });
const mergeRequest = ({ number, title, description, source_branch }) => ({
  ...{ iid: number, title, description, source_branch, sha: tip(source_branch), draft: title.startsWith("Draft: ") },
  ...{ state: "opened", web_url: `http://localhost/o/r/-/merge_requests/${number}`, source_project_id: 1, target_project_id: 1 },
});
const others = {
  "GET /api/v4/user": () => [200, { id: user(BOT).id, username: BOT }],
  [`GET ${P}/members/all/{id}`]: ({ id }) => (id === "1" ? [200, { access_level: 30 }] : [404, { message: "404 Not found" }]),
  [`GET ${P}/issues/{iid}/notes`]: ({ iid }) => [200, commentsOf(iid).map(note)],
  [`POST ${P}/issues/{iid}/notes`]: ({ iid }, { body }) => [201, note(add(state.comments, { thread: Number(iid), user: BOT, body }))],
  [`PUT ${P}/issues/{iid}/notes/{id}`]: ({ id }, body) => [200, note(Object.assign(commentWith(id), body))],
  [`GET ${P}/merge_requests`]: (_, __, query) => [200, state.pulls.filter((it) => it.source_branch === query.get("source_branch")).map(mergeRequest)],
  [`POST ${P}/merge_requests`]: (_, body) => [201, mergeRequest(openPull(body))],
  [`PUT ${P}/merge_requests/{iid}`]: ({ iid }, body) => [200, mergeRequest(Object.assign(pullWith(iid), body))],
  [`GET ${P}/jobs/{id}/artifacts`]: ({ id }) => [200, zip(id)],
  "GET /blobs/zip/{id}": ({ id }) => [200, zip(id)],
  "GET /blobs/log/{id}": ({ id }) => [200, Buffer.from(id === "1" ? state.log : "All is well.")],
  "POST /graphql": (_, { query, variables }) => {
    checkQuery(query);
    if (variables) pullWith(variables.id.slice("node".length)).draft = query.includes("convertPullRequestToDraft");
    return [200, { data: { viewer: { login: BOT } } }];
  },
};

function answerApi(request, url, bytes, response) {
  for (const [route, handle] of Object.entries({ ...github, ...others })) {
    const [method, template] = route.split(" ");
    const match = new RegExp(`^${template.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`).exec(url.pathname);
    if (!match || method !== request.method) continue;
    const names = Object.fromEntries(Object.entries(match.groups ?? {}).map(([name, it]) => [name, decodeURIComponent(it)]));
    const body = bytes.length ? JSON.parse(bytes) : undefined;
    let [status, answer] = handle(names, body, url.searchParams);
    if (route in github) checkCall(method, template, url.searchParams, body, status, answer);
    writeFileSync(`${folder}/state.json`, JSON.stringify({ ...state, event: null }));
    if (status === 302) return response.writeHead(302, { location: answer }).end();
    if (Buffer.isBuffer(answer)) return response.end(answer);
    if (Array.isArray(answer)) {
      const [size, page] = [Number(url.searchParams.get("per_page") ?? 30), Number(url.searchParams.get("page") ?? 1)];
      url.searchParams.set("page", page + 1);
      if (answer.length > size * page) response.setHeader("link", `<${url}>; rel="next"`);
      answer = answer.slice(size * (page - 1), size * page);
    }
    return response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(answer));
  }
  throw new Error(`no such operation: ${request.method} ${url}`);
}

function answerGit(request, url, input, response) {
  if (request.headers.authorization !== `Basic ${btoa(`x-access-token:${token}`)}`) {
    return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  }
  const env = {
    ...{ PATH: process.env.PATH, GIT_PROJECT_ROOT: folder, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: BOT },
    ...{ PATH_INFO: url.pathname, QUERY_STRING: url.search.slice(1), REQUEST_METHOD: request.method },
    CONTENT_TYPE: request.headers["content-type"] ?? "",
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
    GIT_PROTOCOL: request.headers["git-protocol"] ?? "",
  };
  const { stdout } = spawnSync("git", ["http-backend"], { env, input });
  const end = stdout.indexOf("\r\n\r\n");
  const headers = `${stdout.subarray(0, end)}`.split("\r\n").map((line) => line.split(": "));
  response.writeHead(200, Object.fromEntries(headers)).end(stdout.subarray(end + 4));
}

const server = createServer(async (request, response) => {
  const bytes = Buffer.concat(await Array.fromAsync(request));
  const url = new URL(request.url, `http://${request.headers.host}`);
  try {
    if (url.pathname.startsWith("/r.git/")) return answerGit(request, url, bytes, response);
    if (!JSON.stringify(request.headers).includes(token)) throw new Error(`no token for ${url}`);
    state = JSON.parse(readFileSync(`${folder}/state.json`));
    if (state.event) checkEvent(...state.event);
    answerApi(request, url, bytes, response);
  } catch (error) {
    appendFileSync(`${folder}/faults`, `${error.stack}\n`);
    response.writeHead(500).end();
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
