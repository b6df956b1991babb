// A little work in each frame, and two long jobs that come now and then.
using System;
using System.Collections.Generic;

static class Game {
    static double FindPaths(int rounds) {
        double sum = 0;
        for (int i = 0; i < rounds; i++)
            sum += i % 3 == 0 ? Math.Sin(i) : i % 7;
        return sum;
    }

    static long SaveGame(int depth) => depth < 2 ? depth : SaveGame(depth - 1) + SaveGame(depth - 2);

    static void MoveActors(int count) {
        var actors = new List<string>();
        for (int i = 0; i < count; i++)
            actors.Add("actor " + i * 7919 % count);
        actors.Sort(string.CompareOrdinal);
    }

    static void Main() {
        for (int frame = 0;; frame++) {
            MoveActors(3000);
            if (frame % 60 == 20) FindPaths(4000000);
            if (frame % 60 == 50) SaveGame(35);
            System.Threading.Thread.Sleep(1);
        }
    }
}
