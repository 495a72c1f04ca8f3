-- Ends wrk's output with one line of JSON. With EXPECTED_BODY set, it also compares every body.
local expected = os.getenv("EXPECTED_BODY")
local threads = {}
checked, wrong = 0, 0

function setup(thread)
  table.insert(threads, thread)
end

if expected ~= "" then
  function response(status, _, body)
    checked = checked + 1
    if status ~= 200 or body ~= expected then wrong = wrong + 1 end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("wrong")
  print(string.format(
    '{"per_second": %f, "median_ms": %f, "p99_ms": %f, "refused": %d, "broken": %d, "checked": %d}',
    (summary.requests - errors.status) / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, errors.status, broken, threads[1]:get("checked")
  ))
end
