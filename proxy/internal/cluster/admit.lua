-- Takes a token from a bucket, and returns 1; or returns 0.
--
-- KEYS[1] holds when the bucket is full again, in microseconds, and lasts until then.
local gap, burst = tonumber(ARGV[1]), tonumber(ARGV[2])

local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]
local missing = math.max(0, (tonumber(redis.call("GET", KEYS[1])) or 0) - now) + gap
if missing > burst * gap then
  return 0
end
redis.call("SET", KEYS[1], string.format("%.0f", now + missing), "PX", string.format("%.0f", missing / 1000 + 1))
return 1
