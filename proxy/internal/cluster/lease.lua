-- Leases one instance its max-min fair share of one limit.
--
-- KEYS[1] holds a MessagePack map with an entry for each instance that has a lease:
--   instance id -> { expiry time in milliseconds, limit, need, held }
--
-- The script returns four numbers:
--   share         the rate that the instance may use now
--   fair share    the rate that it will get once the others have given up their excess
--   lowest limit  the lowest limit that any holder has configured, which applies to all
--   holders       the number of instances with a lease, including this one
local id = ARGV[1]
local limit = tonumber(ARGV[2]) -- the limit that the instance has configured; 0 releases the lease
local need = tonumber(ARGV[3]) -- the rate that the instance would like to use
local held = tonumber(ARGV[4]) -- the share that the instance is using now
local wants_spare = ARGV[5] == "1" -- whether it also wants part of the rate that nobody needs
local ttl = tonumber(ARGV[6]) -- how long the lease lasts, in milliseconds

local EXPIRY, LIMIT, NEED, HELD = 1, 2, 3, 4

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call("GET", KEYS[1])
local leases = stored and cmsgpack.unpack(stored) or {}

local lowest_limit, held_by_others, needs = limit, 0, { need }
for other, lease in pairs(leases) do
  if other == id or lease[EXPIRY] <= now then
    leases[other] = nil
  else
    lowest_limit = math.min(lowest_limit, lease[LIMIT])
    needs[#needs + 1] = lease[NEED]
    held_by_others = held_by_others + lease[HELD]
  end
end

-- Water-filling: the smallest needs are met in full, and the larger ones split the rest equally.
table.sort(needs)
local spare, fair_share = lowest_limit, need
for i, n in ipairs(needs) do
  local equal_part = spare / (#needs - i + 1)
  if n >= equal_part then
    spare, fair_share = 0, math.min(need, equal_part)
    break
  end
  spare = spare - n
end
if wants_spare then
  fair_share = fair_share + spare / #needs
end
local share = math.max(0, math.min(fair_share, lowest_limit - held_by_others))

-- When a share shrinks, the old share stays reserved until the instance reports the new one,
-- because this reply may be late or lost.
if limit > 0 then
  leases[id] = { now + ttl, limit, need, math.max(share, held) }
end
if next(leases) then
  redis.call("SET", KEYS[1], cmsgpack.pack(leases), "PX", ttl)
else
  redis.call("DEL", KEYS[1])
end
return { share, fair_share, lowest_limit, #needs }
