import pytest

from pyscheduler.config import load_config

EXPECTED_DESCRIPTIONS = {
    '"* * * * *"': "every minute",
    "2-59/5 * * * *": "every 5 minutes from :02",
    '"*/7 * * * *"': "every 7 minutes from :00 to :56 each hour",
    "17 * * * *": "every hour at :17",
    '"5,35 * * * *"': "every 30 minutes from :05",
    "0 */2 * * *": "every 2 hours",
    "30 */6 * * *": "daily at 00:30, 06:30, 12:30 and 18:30",
    '"*/15 9-17 * * 1-5"': "every 15 minutes from 09:00 to 17:45 on weekdays",
    '"*/10 22-23,0-5 * * *"': "every 10 minutes from 22:00 to 05:50",
    '"30 7-9,16-19 * * *"': "every hour from 07:30 to 09:30 and from 16:30 to 19:30",
    "10-50/20 9-17/4 * * *": "at :10, :30 and :50 in hours 9, 13 and 17",
    '"*/5 */2 * * *"': "every 5 minutes in hours 0, 2, ... 22",
    '"1-5,30-40 8-10 * * *"': "at :01 to :05 and :30 to :40 in hours 8 to 10",
    "0 0 * * *": "daily at 00:00",
    '"30 3 * * 6,0"': "at 03:30 on weekends",
    '"0 9 * * 1,3,5"': "at 09:00 on Mondays, Wednesdays and Fridays",
    "0 9 * * 0-4": "at 09:00 from Sunday to Thursday",
    "0 9 * * 1-6": "at 09:00 from Monday to Saturday",
    '"0 0 1,15 * *"': "at 00:00 on the 1st and 15th of the month",
    "0 0 */2 * *": "at 00:00 on the 1st, 3rd, ... 31st of the month",
    "0 0 L * *": "at 00:00 on the last day of the month",
    "0 0 LW * *": "at 00:00 on the last weekday of the month",
    "0 0 15W * *": "at 00:00 on the weekday nearest the 15th of the month",
    "0 0 25 12 *": "at 00:00 on 25 December",
    "0 0 1 */3 *": "at 00:00 on the 1st of January, April, July and October",
    "0 0 * 12 *": "daily at 00:00 in December",
    "0 0 1-7 * 1": "at 00:00 on the 1st to 7th of the month and on Mondays",
    '{cron: "0 0 1-7 * 1", day_or: false}': "at 00:00 on the first Monday of the month",
    '{cron: "0 0 13 * 1-5", day_or: false}': (
        "at 00:00 on the 13th of the month if it is a weekday"
    ),
    "0 0 * 11 4#4": "at 00:00 on the fourth Thursday of November",
    '"0 0 * * 1#1,1#3"': "at 00:00 on the first and third Monday of the month",
    "{every: 90m}": "every 90 minutes",
    "{every: 1h, start: 2027-01-01 00:20}": "every hour, starting 2027-01-01 00:20",
    "{every: 1d, start: 2027-01-04 19:00, end: 2027-12-31}": (
        "daily at 19:00, starting 2027-01-04, until 2027-12-31"
    ),
    "{every: 25h1m}": "every 25 hours 1 minute",
    "{every: 2w, start: 2027-01-08 15:00}": (
        "every 2 weeks on Friday at 15:00, starting 2027-01-08"
    ),
    "{every: 1mo, start: 2027-01-31 06:00}": (
        "every month on the 31st or last day at 06:00, starting 2027-01-31"
    ),
    "{every: 1y, start: 2027-03-15 06:00}": (
        "every year on 15 March at 06:00, starting 2027-03-15"
    ),
    "{every: hourly, hours: [9, 12, 15], days: [mon, tue]}": (
        "every hour, only in hours 9, 12 and 15 on Mondays and Tuesdays"
    ),
    "{every: 15m, hours: 9-17, days: mon-fri}": (
        "every 15 minutes, only from 09:00 to 17:59 on weekdays"
    ),
    '{every: 30m, filters: [{between_times: ["09:00", "17:00"]}, is_weekday]}': (
        "every 30 minutes, only from 09:00 to 17:00 on weekdays"
    ),
    "{cron: 0 9 * * *, not_filters: [is_weekend, {on_date: 12-25}, {on_date: 01-01}]}": (
        "daily at 09:00, except on weekends, on 25 December and on 1 January"
    ),
    "{cron: 0 9 * * *, or_filters: [is_month_start, is_month_end]}": (
        "daily at 09:00, only on the 1st of the month or on the last day of the month"
    ),
    "{cron: 0 3 * * *, adjustments: {add: -1h30m}}": "daily at 03:00, moved 90 minutes earlier",
    "{cron: 0 18 1 * *, adjustments: last_business_day_of_month}": (
        "at 18:00 on the 1st of the month, moved to the month's last business day"
    ),
    "0 9 * * *, calendar: bank": "daily at 09:00, only on business days (bank calendar)",
    "{rrule: FREQ=DAILY}": "daily at 00:00",
    '{rrule: "FREQ=WEEKLY;BYDAY=MO,WE,FR", start: 2027-01-01 09:00}': (
        "at 09:00 on Mondays, Wednesdays and Fridays, starting 2027-01-01"
    ),
    "{rrule: FREQ=MONTHLY;BYDAY=-1FR, start: 2027-01-01 17:00}": (
        "at 17:00 on the last Friday of the month, starting 2027-01-01"
    ),
    '{rrule: "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;BYHOUR=18"}': (
        "at 18:00 on the last weekday of the month"
    ),
    '{rrule: "FREQ=MONTHLY;BYMONTHDAY=1,-1,-2"}': (
        "at 00:00 on the 1st and the last 2 days of the month"
    ),
    "{rrule: FREQ=YEARLY}": "at 00:00 on 1 January",
    "{rrule: FREQ=HOURLY;INTERVAL=5}": "every 5 hours",
    "{dates: [2027-03-05 08:00, 2027-04-01]}": "on 2027-03-05 08:00 and 2027-04-01",
    "{on_calendar: weekly}": "at 00:00 on Mondays",
    "{on_calendar: quarterly}": "at 00:00 on the 1st of January, April, July and October",
    '{on_calendar: "*-*-* 6,18:00"}': "daily at 06:00 and 18:00",
    '{on_calendar: "*:*:30"}': "every minute from :00:30",
    '{on_calendar: "Mon *-05~07/1"}': "at 00:00 on the last Monday of May",
    '{on_calendar: "02:00 UTC"}': "daily at 02:00 (UTC)",
    "{rrule: FREQ=WEEKLY, start: 2027-01-04T23:00Z}": "every week, starting 2027-01-04 23:00 UTC",
}


@pytest.mark.parametrize("schedule", EXPECTED_DESCRIPTIONS)
def test_schedule_description(schedule, tmp_path):
    path = tmp_path / "scheduler.yaml"
    path.write_text(
        f"calendars: {{bank: {{}}}}\njobs: {{job: {{command: x, schedule: {schedule}}}}}"
    )
    assert load_config(path).jobs["job"].schedule.describe() == EXPECTED_DESCRIPTIONS[schedule]
