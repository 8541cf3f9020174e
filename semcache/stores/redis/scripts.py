"""The Lua that makes each operation on entries, tokens and locks one atomic step.

| Key                         | Value                                                |
| PREFIX:{SPACE}:e:HASH       | server id, then the record of `stores.records`       |
| PREFIX:{SPACE}:n:PATH, b, m | server id, 16 random hex digits, any writers' marks  |
| the token's key + " lease"  | sorted set: holder to the time that its lease ends   |
| PREFIX:{SPACE}:f:HASH       | a lock's holder                                      |

The server id is the start of the replication id, which a restart or a promotion replaces. Both
can bring deleted keys back, so a value that starts with another id counts as missing. Where a
script may not ask for it, `server_ids` supplies one.

Each script declares every key that it uses, but for GET, which finds its tokens in the entry.
"""

from semcache.stores.base import MAX_MARKS
from semcache.stores.redis.router import Script

LEASES = " lease"  # added to a token's key
ID_LENGTH = 10
_TOKEN_LENGTH = ID_LENGTH + 16  # with no marks
_MARK_LENGTH = 17

# A script's first line. STORES is for one that adds data, and ALWAYS for the rest.
# A full server refuses a script with no flags. It must still serve hits and take invalidations.
# Reads aren't flagged as such, so that a server which refuses invalidations refuses hits too.
STORES = "#!lua\n"
ALWAYS = "#!lua flags=allow-oom\n"

# Parts that scripts are built from

# Sets `id` to the server id, and fails on a replica.
SERVER_ID = f"""
local info = redis.pcall('INFO', 'replication')
local at = type(info) == 'string' and select(2, info:find('master_replid:', 1, true))
if not at then return redis.error_reply('NOINFO a script may not call INFO') end
if not info:find('role:master', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end
local id = info:sub(at + 1, at + {ID_LENGTH})
"""

# Sets `now` to the server's time in milliseconds.
NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""

# `Owner.covers` in Lua.
COVERS = """
local function covers(filter, owner)
  for field = 1, 4 do
    if filter[field] ~= nil and filter[field] ~= owner[field] then return false end
  end
  return true
end
"""

# `current(key)` returns a key's value if it has this server's id, and otherwise false.
_CURRENT = f"""
local function current(key)
  local value = redis.pcall('GET', key)
  return type(value) == 'string' and value:sub(1, {ID_LENGTH}) == id and value
end
"""

# `fields(value, count)` returns the first `count` of an entry's stamps, fetched_at, expires_at and
# owner. It steps over the payload before them by hand, since cmsgpack can't read bytes.
_FIELDS = f"""
local function fields(value, count)
  local version, _, _, _, _, _, bin = value:byte({ID_LENGTH} + 1, {ID_LENGTH} + 7)
  assert(version == 1)
  local size, start = struct.unpack('>I' .. 2 ^ (bin - 0xc4), value, {ID_LENGTH} + 8)
  return select(2, cmsgpack.unpack_limit(value, count, start - 1 + size))
end
"""

# `key_of(name)` returns a token's key, or nil if it is on another shard. ARGV[1] is the prefix, and
# ARGV[2] is the one space whose tokens are here, or empty for all spaces.
_KEY_OF = """
local function key_of(name)
  local colon = name:find(':', 1, true)
  local space = name:sub(1, colon - 1)
  if ARGV[2] == '' or ARGV[2] == space then
    return ARGV[1] .. ':{' .. space .. '}' .. name:sub(colon)
  end
end
"""

# The scripts

# Returns a valid entry's value, {changed token, value} for a stale one, and nil if there is none.
# An entry's id was checked against its tokens' when it was put, so equal values are enough here.
GET = Script(f"""{ALWAYS}{SERVER_ID}{_CURRENT}{_FIELDS}{_KEY_OF}
local value = current(KEYS[1])
if not value then return false end
local ok, reply = pcall(function()
  for name, stamp in pairs((fields(value, 1))) do
    local key = key_of(name)
    local held = not key and stamp or redis.pcall('GET', key)
    if held ~= stamp then
      return type(held) == 'table' and held.err:find('undeclared') and held or {{name, value}}
    end
  end
  return value
end)
return ok and reply
""")

# Stores an entry and returns 1, unless its stamps are stale or a newer entry with them is there.
# KEYS: the entry, then its tokens that are here. ARGV[3] is the record, ARGV[4] the lifetime.
PUT = Script(f"""{STORES}{SERVER_ID}{_CURRENT}{_FIELDS}{_KEY_OF}
local value = id .. ARGV[3]
local stamps, fetched_at = fields(value, 2)
for name, stamp in pairs(stamps) do
  local key = key_of(name)
  if key and current(key) ~= stamp then return 0 end
end
local ok, newer = pcall(function()
  local old_stamps, old_fetched_at = fields(current(KEYS[1]), 2)
  for name, stamp in pairs(old_stamps) do
    if stamps[name] ~= stamp then return false end
  end
  return old_fetched_at > fetched_at
end)
if ok and newer then return 0 end
redis.call('SET', KEYS[1], value, 'PX', ARGV[4])
for i = 2, #KEYS do redis.call('PEXPIRE', KEYS[i], ARGV[4], 'GT') end
return 1
""")

# Checks an entry's tokens on another shard against their stamps in ARGV. Returns the position of
# the first that differs, or 0. CHECK_AND_KEEP also keeps them for the last ARGV in milliseconds.
_CHECK = f"""{SERVER_ID}{_CURRENT}
for i, key in ipairs(KEYS) do
  if current(key) ~= ARGV[i] then return i end
end
"""
CHECK = Script(f"{ALWAYS}{_CHECK} return 0")
CHECK_AND_KEEP = Script(f"""{STORES}{_CHECK}
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ARGV[#ARGV], 'GT') end
return 0
""")

DELETE = Script(f"{ALWAYS}for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end")

# The KEYS of STAMP, HOLD, SUSPEND and RESUME are pairs: a token's leases, and the token.

# Returns the tokens' values, or nil if one is leased. ARGV has a random seed and the lifetime.
# A token that is missing, or still has the mark of a writer who died, gets a new value.
# The time goes into a new value so that a command sent twice can't bring a deleted value back.
STAMP = Script(f"""{STORES}{SERVER_ID}{_CURRENT}
for i = 1, #KEYS, 2 do
  if redis.call('ZCARD', KEYS[i]) > 0 then return false end
end
local time = redis.call('TIME')
local fresh = id .. redis.sha1hex(ARGV[1] .. time[1] .. time[2]):sub(1, 16)
local values = {{}}
for i = 1, #KEYS / 2 do
  local key = KEYS[2 * i]
  values[i] = current(key)
  if values[i] and #values[i] == {_TOKEN_LENGTH} then
    redis.call('PEXPIRE', key, ARGV[2], 'GT')
  else
    values[i] = fresh
    redis.call('SET', key, fresh, 'PX', ARGV[2])
  end
end
return values
""")

# `hold(leases)` makes the lease of the holder ARGV[1] end in ARGV[2] milliseconds. The set expires
# with its last lease, so a token is leased exactly while its set exists.
_HOLD = f"""{ALWAYS}{NOW}
local function hold(leases)
  redis.call('ZADD', leases, now + ARGV[2], ARGV[1])
  redis.call('ZREMRANGEBYSCORE', leases, '-inf', now)
  local last = redis.call('ZRANGE', leases, -1, -1, 'WITHSCORES')[2]
  if last then redis.call('PEXPIREAT', leases, tonumber(last)) end
end
"""

# Deletes tokens and takes, renews or ends their lease. It also accepts half of a pair, since a
# slot that is moving allows only one key in a script.
HOLD = Script(f"""{_HOLD}
for _, key in ipairs(KEYS) do
  if key:sub(-{len(LEASES)}) == '{LEASES}' then hold(key) else redis.call('UNLINK', key) end
end
""")

# `marked(key)` returns a token's value, and where this holder's mark is in it, if anywhere.
_MARK = f"""{_HOLD}
local mark = '+' .. redis.sha1hex(ARGV[1]):sub(1, {_MARK_LENGTH - 1})
local function marked(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'string' then return value, value:find(mark, 1, true) end
end
"""

# Adds the holder's mark to each token, or deletes one that has too many, and takes the lease.
SUSPEND = Script(f"""{_MARK}
for i = 1, #KEYS, 2 do
  local leases, key = KEYS[i], KEYS[i + 1]
  local value, at = marked(key)
  if value and not at and #value < {_TOKEN_LENGTH + MAX_MARKS * _MARK_LENGTH} then
    redis.call('APPEND', key, mark)
  elseif not at then
    redis.call('UNLINK', key)
  end
  hold(leases)
end
""")

# Takes the holder's mark off each token, or deletes one that lacks it, and ends the lease.
RESUME = Script(f"""{_MARK}
for i = 1, #KEYS, 2 do
  local leases, key = KEYS[i], KEYS[i + 1]
  local value, at = marked(key)
  if at then
    redis.call('SET', key, value:sub(1, at - 1) .. value:sub(at + #mark), 'KEEPTTL')
  else
    redis.call('UNLINK', key)
  end
  hold(leases)
end
""")

# Returns 1 if the holder ARGV[1] now has the lock, for ARGV[2] milliseconds.
LOCK = Script(f"""{STORES}
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
""")

UNLOCK = Script(f"""{ALWAYS}
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
""")

# Returns the tool and size of each entry that the owner in ARGV[1] covers, and removes those
# entries if ARGV[2] is 1.
SURVEY = Script(f"""{ALWAYS}{_FIELDS}{COVERS}
local filter, found = cmsgpack.unpack(ARGV[1]), {{}}
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  local ok, _, _, _, owner = pcall(fields, value, 4)
  if ok and type(owner) == 'table' and covers(filter, owner) then
    table.insert(found, {{owner[4] or '', #key + #value}})
    if ARGV[2] == '1' then redis.call('UNLINK', key) end
  end
end
return found
""")

# Returns the value of each entry that the owner in ARGV[1] covers, until a megabyte has been read.
LIST = Script(f"""{ALWAYS}{_FIELDS}{COVERS}
local filter, found, bytes = cmsgpack.unpack(ARGV[1]), {{}}, 0
for i, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key) or ''
  local ok, _, _, _, owner = pcall(fields, value, 4)
  found[i] = ok and type(owner) == 'table' and covers(filter, owner) and value
  bytes = bytes + #value
  if bytes > 2 ^ 20 then break end
end
return found
""")

# Returns the server id, and then the value of each token that is current.
TOKENS = Script(f"""{ALWAYS}{SERVER_ID}{_CURRENT}
local values = {{id}}
for i, key in ipairs(KEYS) do values[i + 1] = current(key) or '' end
return values
""")
